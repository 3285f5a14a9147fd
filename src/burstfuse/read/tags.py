"""The TIFF and DNG tags that LibRaw does not hand over."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from burstfuse.arrays import Array
from burstfuse.burst import Tag

# What the files that we write say of their maker.
SOFTWARE = "burstfuse"
# AsShotNeutral and AsShotWhiteXY.
AS_SHOT_TAGS = (50728, 50729)
# UniqueCameraModel, ColorMatrix, CameraCalibration, AnalogBalance, CalibrationIlluminant, the two calibration
# signatures, ForwardMatrix, and the embedded profile's name, hue map, tone curve, policy, copyright and look table.
_COLOUR_TAGS = (
    *(50708, 50721, 50722, 50723, 50724, 50727, 50778, 50779, 50931, 50932, 50964, 50965, *AS_SHOT_TAGS),
    *(50936, 50937, 50938, 50939, 50940, 50941, 50942, 50981, 50982, 51107, 51108),
)
_RATIONAL_TYPES = (5, 10)
_RAW_PHOTOMETRICS = (32803, 34892)


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class FileTags:
    """Attributes:
    numbers: Numeric tags of the first and the raw directory by name, with rationals divided out.
    truncated: The raw data end beyond the end of the file.
    """

    make: str = ""
    model: str = ""
    software: str = ""
    numbers: dict[str, Array] = field(default_factory=dict)
    colour_tags: tuple[Tag, ...] = ()
    truncated: bool = False

    def positive(self, name: str) -> float | None:
        """Return a tag's first value, or None where it is missing or zero."""
        values = self.numbers.get(name, np.empty(0))
        return float(values[0]) if len(values) and values[0] > 0 else None


def read_tags(path: Path) -> FileTags:
    """Return the tags of a TIFF-based RAW file, and none for any other."""
    import tifffile

    try:
        with tifffile.TiffFile(path) as file:
            first = file.pages.first
            pages = [first, *(first.pages or ())]
            raw = [page for page in pages if page.photometric in _RAW_PHOTOMETRICS and page.subfiletype == 0][:1]
            tags = [tag for page in (first, *raw) for tag in page.tags]
            ends = [np.add(page.dataoffsets, page.databytecounts).max() for page in raw]
            return FileTags(
                make=str(first.tags.valueof(271, "")).strip(),
                model=str(first.tags.valueof(272, "")).strip(),
                software=first.software,
                numbers={tag.name: _numbers(tag) for tag in tags if tag.dtype in (3, 4, 5, 8, 9, 10, 11, 12)},
                colour_tags=tuple(_copied(tag) for tag in first.tags if tag.code in _COLOUR_TAGS),
                truncated=any(end > file.filehandle.size for end in ends),
            )
    except Exception:  # Not TIFF, or damaged: LibRaw has the last word on both.
        return FileTags()


def is_merge_result(path: Path) -> bool:
    return read_tags(path).software == SOFTWARE


def _copied(tag: Any) -> Tag:
    """Return a tag by its values, which unlike its bytes do not depend on the file's byte order."""
    value = tag.value.encode() if isinstance(tag.value, str) else tag.value
    return tag.code, int(tag.dtype), tag.count, value if isinstance(value, bytes) else tuple(np.ravel(value).tolist())


def _numbers(tag: Any) -> Array:
    values = np.empty(0) if isinstance(tag.value, dict) else np.ravel(tag.value).astype(np.float64)
    if tag.dtype in _RATIONAL_TYPES:
        return np.divide(values[::2], values[1::2], out=np.zeros(len(values) // 2), where=values[1::2] != 0)
    return values
