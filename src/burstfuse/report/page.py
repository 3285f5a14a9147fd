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
from burstfuse.core.colour import encode_srgb
from burstfuse.core.grid import Grid
from burstfuse.core.tiles import Box
from burstfuse.formats.write.target import write_bytes
from burstfuse.image.fused import FusedImage
from burstfuse.options import Finish
from burstfuse.pipeline import fuse
from burstfuse.render.orientation import upright
from burstfuse.render.resample import resampled
from burstfuse.render.tonemap import ToneMap
from burstfuse.report.crops import CROP_PX, telling_crops
from burstfuse.report.movement import BLOCK_PX, Glimpse, glimpse, movement
from burstfuse.report.summary import COLUMNS, describe, headline, table_rows
from burstfuse.runtime.arrays import Array, Floats

_TEMPLATE = Path(__file__).with_name("page.html")
_WIDTH_PX, _THUMBNAIL_PX = 1200, 240
# The pictures to zoom into: for one merge, and for each of a card's many.
_ZOOM_PX, CARD_ZOOM_PX = 4800, 2000
_MOST_FRAMES = 14  # Of a longer burst, this many are shown and searched for movement.
_RED = (255, 30, 30)


def merge_section(
    title: str, burst: Burst, image: FusedImage, finish: Finish, tones: ToneMap | None = None, zoom_px: int = _ZOOM_PX
) -> str:
    """Return the part of the page about one merge."""
    analysis, tones = image.analysis, tones or image.tone_map(finish)
    alone = fuse(Burst(frames=(burst.frames[analysis.reference],)), fast=True, denoise=0)
    planes = resampled(alone.camera_rgb, alone.grid, image.grid)
    alone = replace(alone, camera_rgb=planes, grid=image.grid, camera=image.camera)
    before = alone.display_srgb(replace(tones, style=tones.style._replace(grain=0)))  # It has its own.
    after = image.display_srgb(tones)
    shares = dict(zip(analysis.used, image.usage.shares, strict=True))
    facts = describe(analysis)
    rows = [[*row, f"{shares.get(index, 0):.0%}"] for index, row in enumerate(table_rows(facts))]
    thumbnails, moved = _survey(burst, image)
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
<div class="compare">{_img(_fitted(after, zoom_px), "The merge")}
<div class="before">{_img(_fitted(before, zoom_px), "The reference frame alone")}</div><div class="divider"></div></div>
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
    options = (cv2.IMWRITE_JPEG_QUALITY, 95 if max(picture.shape) <= CROP_PX else 82)
    data = base64.b64encode(cv2.imencode(".jpg", picture[..., ::-1], options)[1]).decode()
    return f'<img alt="{description}" src="data:image/jpeg;base64,{data}">'


def _fitted(picture: Array, side: int = _WIDTH_PX) -> Array:
    size = np.maximum(np.multiply(picture.shape[1::-1], min(1, side / max(picture.shape))), 1).astype(int)
    return cv2.resize(picture, size.tolist(), interpolation=cv2.INTER_AREA)


def _survey(burst: Burst, image: FusedImage) -> tuple[dict[int, Array], Floats]:
    """Return the frames' thumbnails by their numbers, and the upright map of what moved in the picture."""
    used, sources, sensor_shape = image.analysis.used, image.analysis.sources(burst), image.grid.sensor_shape
    blocks = Grid.over(Box(0, 0, *sensor_shape), sensor_shape, 1 / BLOCK_PX)
    shown = blocks.pixels_of(image.grid.area_of(image.shown)).slices

    def thumbnail(it: Glimpse) -> Array:
        # As it was shot: what the frame clips is white.
        camera_rgb = _fitted(it.camera_rgb[shown], _THUMBNAIL_PX) * it.source.exposure
        balanced = np.minimum(camera_rgb, image.camera.colour.neutral.astype(np.float32))
        light = cv2.transform(balanced, image.camera.colour.camera_to_srgb)
        return upright((255 * encode_srgb(light) + 0.5).astype(np.uint8), image.camera.orientation)

    reference = glimpse(sources[0])
    thumbnails, moved = {used[0]: thumbnail(reference)}, np.zeros(blocks.shape, np.float32)
    for at in np.linspace(0, len(used) - 1, min(len(used), _MOST_FRAMES)).round().astype(int)[1:]:
        other = glimpse(sources[at])
        thumbnails[used[at]], moved = thumbnail(other), np.maximum(moved, movement(reference, other))
    return thumbnails, np.ascontiguousarray(upright(moved[shown], image.camera.orientation))


def _movement_map(moved: Floats, after: Array) -> Array:
    grey = _fitted(after).mean(2, keepdims=True)
    share = cv2.resize(cv2.dilate(moved, None), grey.shape[1::-1], interpolation=cv2.INTER_AREA)
    return (grey + 0.8 * share[..., None] * (_RED - grey)).astype(np.uint8)
