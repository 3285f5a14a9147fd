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
from burstfuse.core.tiles import Box
from burstfuse.formats.write.target import write_bytes
from burstfuse.image.fused import FusedImage
from burstfuse.options import Finish
from burstfuse.pipeline import fuse
from burstfuse.render.orientation import upright
from burstfuse.render.resample import resampled
from burstfuse.report.summary import COLUMNS, describe, headline, table_rows
from burstfuse.runtime.arrays import Array
from burstfuse.runtime.filters import block_means

_TEMPLATE = Path(__file__).with_name("page.html")
_WIDTH_PX, _CROP_PX = 1200, 192


def merge_section(title: str, burst: Burst, image: FusedImage, finish: Finish) -> str:
    """Return the part of the page about one merge."""
    analysis, tones = image.analysis, image.tone_map(finish)
    alone = fuse(Burst(frames=(burst.frames[analysis.reference],)), fast=True, denoise=0)
    alone = replace(alone, camera_rgb=resampled(alone.camera_rgb, alone.grid, image.grid), grid=image.grid)
    before, after = alone.display_srgb(tones), image.display_srgb(tones)
    shares = dict(zip(analysis.used, image.usage.shares, strict=True))
    facts = describe(analysis)
    rows = [[*row, f"{shares.get(index, 0):.0%}"] for index, row in enumerate(table_rows(facts))]
    crops = "".join(
        f"<figure>{_img(before[box.slices], 'Before')}{_img(after[box.slices], 'After')}"
        f"<figcaption>{label}: before and after, at 100%</figcaption></figure>"
        for label, box in _telling_crops(before, after)
    )
    return f"""<section><h2>{escape(title)}</h2>{_paragraphs(headline(facts))}{_paragraphs(facts["notes"], "note")}
<div class="slider">{_img(_fitted(after), "The merge")}{_img(_fitted(before), "The reference frame alone")}</div>
<label>Reference frame<input type="range" value="50" aria-label="Move the divider">Merge</label>
<div class="crops">{crops}</div>{_table([*COLUMNS, "share"], rows)}
<p>Exposure, shift (pixels), turn (degrees) and blur (square pixels; lower is sharper) are measured against the
reference. Noise is at mid-grey.</p><figure>{_img(_rejection_map(image, after), "Rejected areas")}
<figcaption>Red is where the other frames disagreed with the reference and were left out.</figcaption></figure>
</section>"""


def message_section(title: str, lines: Iterable[str]) -> str:
    return f"<section><h2>{escape(title)}</h2>{_paragraphs(lines, 'note')}</section>"


def picture_section(title: str, picture: Array | None, line: str) -> str:
    """Return the part of the page about a result of which only the file is left."""
    shown = "" if picture is None else f"<figure>{_img(_fitted(picture), 'The merge')}</figure>"
    return f"<section><h2>{escape(title)}</h2>{_paragraphs([line])}{shown}</section>"


def write_report(path: Path, sections: Iterable[str], *, force: bool) -> None:
    page = Template(_TEMPLATE.read_text("utf-8")).substitute(sections="\n".join(sections))
    write_bytes(path, page.encode(errors="backslashreplace"), force=force)


def _paragraphs(lines: Iterable[str], kind: str = "fact") -> str:
    return "".join(f'<p class="{kind}">{escape(line)}</p>' for line in lines)


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    def line(tag: str, cells: Sequence[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    return f'<div class="wide"><table>{line("th", header)}{"".join(line("td", row) for row in rows)}</table></div>'


def _img(picture: Array, description: str) -> str:
    options = (cv2.IMWRITE_JPEG_QUALITY, 95 if max(picture.shape) <= _CROP_PX else 82)
    data = base64.b64encode(cv2.imencode(".jpg", picture[..., ::-1], options)[1]).decode()
    return f'<img alt="{description}" src="data:image/jpeg;base64,{data}">'


def _fitted(picture: Array, side: int = _WIDTH_PX) -> Array:
    size = np.maximum(np.multiply(picture.shape[1::-1], min(1, side / max(picture.shape))), 1).astype(int)
    return cv2.resize(picture, size.tolist(), interpolation=cv2.INTER_AREA)


def _telling_crops(before: Array, after: Array) -> list[tuple[str, Box]]:
    side = min(_CROP_PX, *after.shape[:2])
    green = np.ascontiguousarray(after[..., 1])
    merits = {
        "Most detail": block_means(cv2.convertScaleAbs(cv2.Laplacian(green, cv2.CV_16S), alpha=4), side),
        "Most changed": block_means(cv2.convertScaleAbs(cv2.absdiff(green, before[..., 1]), alpha=8), side),
        "Darkest": 255 - block_means(green, side),
    }
    corners = {label: divmod(int(merit.argmax()), merit.shape[1]) for label, merit in merits.items()}
    return [(label, Box(row * side, column * side, side, side)) for label, (row, column) in corners.items()]


def _rejection_map(image: FusedImage, after: Array) -> Array:
    rejected = image.usage.rejected[image.usage_grid.pixels_of(image.grid.area_of(image.shown)).slices]
    grey = _fitted(after, _WIDTH_PX // 2).mean(2, keepdims=True)
    share = cv2.resize(np.ascontiguousarray(upright(rejected, image.camera.orientation)), grey.shape[1::-1])
    return (grey + share.clip(0, 1)[..., None] * ((255, 30, 30) - grey)).astype(np.uint8)
