"""The TIFF, EXIF and DNG tags that LibRaw does not hand over."""

import mmap
import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from burstfuse.burst import Exif
from burstfuse.tiff import Code, Directory, Tag, read_directory

# What the files that we write say of their maker.
SOFTWARE = "burstfuse"
CFA, LINEAR_RAW = 32803, 34892
AS_SHOT_TAGS = (Code.AsShotNeutral, Code.AsShotWhiteXY)
# UniqueCameraModel, ColorMatrix, CameraCalibration, AnalogBalance, CalibrationIlluminant, the two calibration
# signatures, ForwardMatrix, and the embedded profile's name, hue map, tone curve, policy, copyright and look table.
_COLOUR_TAGS = (
    *(50708, 50721, 50722, 50723, 50724, 50727, 50778, 50779, 50931, 50932, 50964, 50965, *AS_SHOT_TAGS),
    *(50936, 50937, 50938, 50939, 50940, 50941, 50942, 50981, 50982, 51107, 51108),
)
# ImageDescription, DateTime, Artist and Copyright.
_MAIN_TAGS = (270, 306, 315, 33432)
# What stays true of the result: exposure, times, flash, focal length, comment, owner, body and lens. Maker notes
# hold offsets into their own file, and the other tags describe its pixels.
_PHOTO_TAGS = (
    *(33434, 33437, 34850, 34855, 34864, 34866, 36864, 36867, 36868, 36880, 36881, 36882, *range(37377, 37387)),
    *(37510, 37520, 37521, 37522, 41986, 41987, 41989, *range(42032, 42038)),
)
_SEARCHED_BYTES = 2**18


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class FileTags:
    """A file's directories; those that it lacks are empty.

    Attributes:
        raw: The directory of a DNG's raw data.
        photo: The EXIF directory, with any of its tags that stand in the first directory instead.
        truncated: The raw data end beyond the end of the file.
    """

    first: Directory = field(default_factory=Directory)
    raw: Directory = field(default_factory=Directory)
    photo: Directory = field(default_factory=Directory)
    gps: Directory = field(default_factory=Directory)
    truncated: bool = False

    @property
    def is_merge_result(self) -> bool:
        return self.first.text(Code.Software) == SOFTWARE

    @property
    def colour_tags(self) -> tuple[Tag, ...]:
        return _picked(self.first, _COLOUR_TAGS)

    @property
    def exif(self) -> Exif:
        return Exif(_picked(self.first, _MAIN_TAGS), _picked(self.photo, _PHOTO_TAGS), _picked(self.gps, range(32)))


def read_tags(path: Path) -> FileTags:
    """Return the tags of a TIFF-based, CR3 or RAF file. Any other file, or an unreadable one, has none."""
    with (
        suppress(OSError, ValueError),
        path.open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
    ):
        if data[4:12] == b"ftypcrx ":  # Canon keeps each directory in a box of its own.
            first, photo, gps = (read_directory(data, _after(data, box)) for box in (b"CMT1", b"CMT2", b"CMT4"))
            return FileTags(first=first, photo=photo, gps=gps)
        start = _after(data, b"Exif\0\0") if data[:8] == b"FUJIFILM" else 0
        first = read_directory(data, start)

        def linked(code: int) -> list[Directory]:
            return [read_directory(data, start, int(offset)) for offset in first.numbers(code)[:8]]

        # Only in a DNG are the raw data's tags sure to mean what they say.
        images = [first, *linked(Code.SubIFDs)] if Code.DNGVersion in first else []
        images = [it for it in images if it.number(Code.NewSubfileType) == 0]
        raw = next((it for it in images if it.number(Code.Photometric) in (CFA, LINEAR_RAW)), Directory())
        photo = Directory({tag.code: tag for tag in _picked(first, _PHOTO_TAGS)})
        photo.update(*linked(Code.ExifIFD)[:1])
        pieces = ((Code.StripOffsets, Code.StripByteCounts), (Code.TileOffsets, Code.TileByteCounts))
        ends = (sum(piece) for codes in pieces for piece in zip(*map(raw.numbers, codes), strict=False))
        gps = Directory(*linked(Code.GPSIFD)[:1])
        return FileTags(first=first, raw=raw, photo=photo, gps=gps, truncated=any(end > len(data) for end in ends))
    return FileTags()


def _after(data: mmap.mmap, marker: bytes) -> int:
    found = re.search(re.escape(marker) + rb"(?=II|MM)", data[:_SEARCHED_BYTES])
    return found.end() if found else len(data)


def _picked(directory: Directory, codes: tuple[int, ...] | range) -> tuple[Tag, ...]:
    return tuple(directory[code] for code in codes if code in directory)
