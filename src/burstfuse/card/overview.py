"""The report on a folder of results, which each run brings up to date."""

import hashlib
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np

from burstfuse.card.batch import find_results
from burstfuse.core.result import Capture
from burstfuse.core.tags import Code
from burstfuse.formats.read.tags import read_tags
from burstfuse.options import Finish
from burstfuse.render.metering import fit_tone_map
from burstfuse.render.orientation import upright
from burstfuse.report.page import message_section, picture_section, write_report
from burstfuse.runtime.arrays import Array
from burstfuse.runtime.parallel import parallel_map

# Users' text is escaped in the page, so it can pass for neither of these.
_SUMMARY = re.compile(r"<h1>burstfuse report</h1>\s*<section><h2>\d+ merged, \d+ already done")
_MARKED_SECTION = re.compile(r"<!-- ([0-9a-f]+) -->(<section>.*?</section>)", re.DOTALL)
_PICTURE_PX = 1200


def is_overview(report: Path) -> bool:
    """Tell whether an earlier batch wrote this page."""
    return bool(_SUMMARY.search(_text(report)))


def write_overview(
    report: Path, folder: Path, summary: str, failures: Iterable[str], fresh: dict[Path, str], *, force: bool
) -> None:
    """Show every result in `folder` by its `fresh` section, by the one that the page has, or else by its picture."""
    kept = dict(_MARKED_SECTION.findall(_text(report)))

    def section(result: Path) -> str:
        status, name = result.stat(), result.relative_to(folder).as_posix()
        mark = hashlib.sha256(os.fsencode(f"{name} {status.st_size} {int(status.st_mtime)}")).hexdigest()[:16]
        text = fresh.get(result) or kept.get(mark)
        return f"<!-- {mark} -->" + (text or picture_section(result.name, _picture(result), "Merged by another run."))

    sections = [message_section(summary, failures), *parallel_map(section, find_results(folder), "Reporting")]
    write_report(report, sections, force=force or is_overview(report))


def _text(report: Path) -> str:
    with suppress(OSError):
        if report.is_file():
            return report.read_text("utf-8", "replace")
    return ""


def _picture(result: Path) -> Array | None:
    """Return a result as upright 8-bit sRGB, or None if the file is damaged."""
    with suppress(Exception):  # Decoders raise anything at all on damaged data.
        if result.suffix in (".exr", ".tif"):
            linear = _linear(result)
            step = max(1, max(linear.shape) // _PICTURE_PX)
            small = linear[::step, ::step]
            if small.dtype.kind == "u":  # A finished TIFF.
                return (small >> 8 * (small.itemsize - 1)).astype(np.uint8)
            planes = np.ascontiguousarray(small.transpose(2, 0, 1), np.float32)
            return fit_tone_map(planes, Finish(), Capture()).apply(planes)
        if result.suffix != ".dng":
            return cv2.imdecode(np.fromfile(result, np.uint8), cv2.IMREAD_COLOR_RGB)
        first = read_tags(result).first
        start, size, turn = (
            int(first.number(it)) for it in (Code.StripOffsets, Code.StripByteCounts, Code.Orientation)
        )
        return upright(cv2.imdecode(np.fromfile(result, np.uint8, size, offset=start), cv2.IMREAD_COLOR_RGB), turn)
    return None


def _linear(result: Path) -> Array:
    import OpenEXR
    import tifffile

    with result.open("rb") as file:
        return tifffile.imread(file) if result.suffix == ".tif" else OpenEXR.File(file).channels()["RGB"].pixels
