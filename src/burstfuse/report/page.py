"""One self-contained HTML page that shows what merging did."""

import base64
from collections.abc import Iterable, Sequence
from dataclasses import replace
from html import escape
from pathlib import Path
from string import Template

import cv2
import numpy as np

from burstfuse.core.burst import Burst
from burstfuse.formats.write.target import write_bytes
from burstfuse.image.fused import FusedImage
from burstfuse.options import Finish
from burstfuse.render.resample import resampled
from burstfuse.render.tonemap import ToneMap
from burstfuse.report.alone import ReferenceAlone, without_grain
from burstfuse.report.crops import CROP_PX, telling_crops
from burstfuse.report.small import fitted, jpeg
from burstfuse.report.summary import COLUMNS, describe, headline, table_rows
from burstfuse.report.survey import movement_tint, survey
from burstfuse.runtime.arrays import Array, Floats

_FOLDER = Path(__file__).parent
_WIDTH_PX = 1200
# The pictures to zoom into: for one merge, and for each of a card's many.
_ZOOM_PX, CARD_ZOOM_PX = 4800, 2000


def merge_section(
    title: str, burst: Burst, image: FusedImage, finish: Finish, tones: ToneMap | None = None, zoom_px: int = _ZOOM_PX
) -> str:
    """Return the part of the page about one merge."""
    analysis, tones = image.analysis, tones or image.tone_map(finish)
    alone = ReferenceAlone(burst, analysis).developed()
    planes = resampled(alone.camera_rgb, alone.grid, image.grid)
    alone = replace(alone, camera_rgb=planes, grid=image.grid, camera=image.camera)
    before = alone.display_srgb(without_grain(tones))
    after = image.display_srgb(tones)
    shares = dict(zip(analysis.used, image.usage.shares, strict=True))
    facts = describe(analysis)
    rows = [[*row, f"{shares.get(index, 0):.0%}"] for index, row in enumerate(table_rows(facts))]
    thumbnails, moved = survey(burst, image)
    frames = "".join(
        f"<figure>{_img(thumbnails[index], f'Frame {index}')}<figcaption>Frame {index}"
        f"{', the reference' * (index == analysis.reference)}: {analysis.frames[index].exposure:.3g}x, "
        f"{shares[index]:.0%} of the merge</figcaption></figure>"
        for index in sorted(thumbnails)
    )
    crops = "".join(
        f"<figure>{_img(before[box.slices], 'Before')}{_img(after[box.slices], 'After')}"
        f"<figcaption>{label}: before and after, at 100%</figcaption></figure>"
        for label, box in telling_crops(before, after, moved)
    )
    return f"""<section><h2>{escape(title)}</h2><div class="sheet">{frames}</div>{_paragraphs(facts["notes"], "note")}
<div class="compare">{_img(fitted(after, zoom_px), "The merge")}
<div class="before">{_img(fitted(before, zoom_px), "The reference frame alone")}</div><div class="divider"></div></div>
<div class="controls"><label>Reference frame<input type="range" value="50" step="any" aria-label="Move the divider">
Merge</label><button>Zoom to 2&times;</button></div>
<div class="crops">{crops}</div><figure>{_img(_movement_map(moved, after), "What moved")}
<figcaption>Red is what moved or changed between the frames, once the camera's own motion is taken out.</figcaption>
</figure>{_paragraphs(headline(facts))}{_table([*COLUMNS, "share"], rows)}
<p class="fact">Exposure, shift (pixels), turn (degrees) and blur (square pixels; lower is sharper) are measured against
the reference. Noise is at mid-grey.</p></section>"""


def message_section(title: str, lines: Iterable[str]) -> str:
    return f"<section><h2>{escape(title)}</h2>{_paragraphs(lines, 'note')}</section>"


def picture_section(title: str, picture: Array | None, line: str) -> str:
    """Return the part of the page about a result of which only the file is left."""
    shown = "" if picture is None else f"<figure>{_img(fitted(picture, _WIDTH_PX), 'The merge')}</figure>"
    return f"<section><h2>{escape(title)}</h2>{_paragraphs([line])}{shown}</section>"


def write_report(path: Path, sections: Iterable[str], *, force: bool) -> None:
    template, style, viewer = ((_FOLDER / it).read_text("utf-8") for it in ("page.html", "viewer.css", "viewer.js"))
    # The app imports the viewer as a module. Here it is part of the page's own script.
    page = Template(template).substitute(
        sections="\n".join(sections), style=style, viewer=viewer.replace("export ", "")
    )
    write_bytes(path, page.encode(errors="backslashreplace"), force=force)


def _paragraphs(lines: Iterable[str], kind: str = "fact") -> str:
    return "".join(f'<p class="{kind}">{escape(line)}</p>' for line in lines)


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    def line(tag: str, cells: Sequence[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    return f'<div class="wide"><table>{line("th", header)}{"".join(line("td", row) for row in rows)}</table></div>'


def _img(picture: Array, description: str) -> str:
    data = base64.b64encode(jpeg(picture, 95 if max(picture.shape) <= CROP_PX else 82)).decode()
    return f'<img alt="{description}" src="data:image/jpeg;base64,{data}">'


def _movement_map(moved: Floats, after: Array) -> Array:
    grey = fitted(after, _WIDTH_PX).mean(2, keepdims=True)
    tint = cv2.resize(movement_tint(moved), grey.shape[1::-1], interpolation=cv2.INTER_AREA)
    return (grey + tint[..., 3:] / 255 * (tint[..., :3] - grey)).astype(np.uint8)
