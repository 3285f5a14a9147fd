"""The TIFF, EXIF and DNG tags that LibRaw does not hand over."""

import mmap
import re
import struct
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from burstfuse.core.burst import MAX_FRAMES, Exif
from burstfuse.core.tags import AS_SHOT_TAGS, CFA, LINEAR_RAW, SHORT, SOFTWARE, Code, Directory, Tag
from burstfuse.formats.read.ciff import read_ciff
from burstfuse.formats.read.extent import dng_is_cut_short, rw2_is_cut_short
from burstfuse.formats.read.lens_name import stated_lens
from burstfuse.formats.read.maker_notes import MakerNotes, canon_notes, read_maker_notes
from burstfuse.formats.tiff import read_directory

# UniqueCameraModel, ColorMatrix, CameraCalibration, AnalogBalance, CalibrationIlluminant, the two calibration
# signatures, ForwardMatrix, and the embedded profile's name, hue map, tone curve, policy, copyright and look table.
_COLOUR_TAGS = (
    *(50708, 50721, 50722, 50723, 50724, 50727, 50778, 50779, 50931, 50932, 50964, 50965, *AS_SHOT_TAGS),
    *(50936, 50937, 50938, 50939, 50940, 50941, 50942, 50981, 50982, 51107, 51108, Code.DefaultBlackRender),
)
# ImageDescription, DateTime, Artist and Copyright.
_MAIN_TAGS = (270, 306, 315, 33432)
# What stays true of the result: exposure, times, flash, focal length, comment, owner and body. Maker notes
# hold offsets into their own file, and the other tags describe its pixels.
_PHOTO_TAGS = (
    *(33434, 33437, 34850, 34855, 34864, 34866, 36864, 36867, 36868, 36880, 36881, 36882, *range(37377, 37387)),
    *(37510, 37520, 37521, 37522, 41986, 41987, 41989, 42032, Code.BodySerialNumber, 42037),
)
_SEARCHED_BYTES = 2**18
_RW2_MAGIC, _RW2_ISO_TAGS = b"IIU\0", (0x17, 0x37)
_HIGHEST_ISO = 65535
_PICTURE_START = rb"\xff\xd8\xff|\x89PNG|RIFF|....ftyp"
_PICTURE_EXIF = rb"(Exif\0\0|eXIf|EXIF....|\0\0\0\0)(?=II\*\0|MM\0\*)"


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class FileTags:
    """A file's directories; those that it lacks are empty.

    Attributes:
        raw: The directory of a DNG's raw data.
        raws: Those of all the raw frames, if the file is a DNG or holds several.
        photo: The EXIF directory, with any of its tags that stand in the first directory instead.
        truncated: Some of the raw data are not in the file.
    """

    first: Directory = field(default_factory=Directory)
    raw: Directory = field(default_factory=Directory)
    raws: tuple[Directory, ...] = ()
    photo: Directory = field(default_factory=Directory)
    gps: Directory = field(default_factory=Directory)
    maker: MakerNotes = field(default_factory=MakerNotes)
    truncated: bool = False

    @property
    def frame_count(self) -> int:
        return max(len(self.raws), 1)

    def of_frame(self, index: int) -> FileTags:
        return replace(self, raw=self.raws[index]) if self.raw else self

    @property
    def is_merge_result(self) -> bool:
        return self.first.text(Code.Software) == SOFTWARE

    @property
    def colour_tags(self) -> tuple[Tag, ...]:
        return _picked(self.first, _COLOUR_TAGS)

    @property
    def exif(self) -> Exif:
        photo = *_picked(self.photo, _PHOTO_TAGS), *stated_lens(self.first, self.photo, self.maker).values()
        return Exif(_picked(self.first, _MAIN_TAGS), photo, _picked(self.gps, range(32)))


def read_tags(path: Path) -> FileTags:
    """Return the tags of a TIFF-based, CR3, CRW, MRW or RAF file, or of a picture. Any other file has none."""
    with suppress(OSError, ValueError, struct.error):
        if not path.is_file():  # Opening a pipe would wait for ever.
            return FileTags()
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            if data[4:12] == b"ftypcrx ":  # Canon keeps each directory in a box of its own.
                first, photo, notes, gps = (read_directory(data, _after(data, b"CMT%d" % box)) for box in range(1, 5))
                return FileTags(first=first, photo=photo, gps=gps, maker=canon_notes(notes))
            if data[6:14] == b"HEAPCCDR":
                first, maker = read_ciff(data)
                return FileTags(first=first, maker=maker)
            if data[:4] == b"\0MRM":
                return _tiff_tags(data, _after(data, b"\0TTW...."))
            if data[:4] == _RW2_MAGIC:
                return _rw2_tags(data)
            if re.match(_PICTURE_START, data[:12], re.DOTALL):
                return _tiff_tags(data, _picture_exif(data))
            return _tiff_tags(data, _after(data, b"Exif\0\0") if data[:8] == b"FUJIFILM" else 0)
    return FileTags()


def _tiff_tags(data: mmap.mmap, start: int) -> FileTags:
    first = read_directory(data, start)

    def linked(code: int) -> list[Directory]:
        return [read_directory(data, start, int(offset)) for offset in first.numbers(code)[: 2 * MAX_FRAMES]]

    chain = [first]
    while (
        chain[-1].next_offset
        and len(chain) < 2 * MAX_FRAMES
        and all(it.offset != chain[-1].next_offset for it in chain)
    ):
        chain.append(read_directory(data, start, chain[-1].next_offset))
    # Only in a DNG are the raw data's tags sure to mean what they say.
    is_dng = Code.DNGVersion in first
    raws = _raw_frames([first, *linked(Code.SubIFDs), *chain[1:]], (CFA, LINEAR_RAW) if is_dng else (CFA,))
    exif = next(iter(linked(Code.ExifIFD)), Directory())
    return FileTags(
        first=first,
        raw=raws[0] if is_dng and raws else Directory(),
        raws=raws,
        photo=Directory([*_picked(first, _PHOTO_TAGS), *_picked(first, (Code.LensModel,)), *exif.values()]),
        gps=next(iter(linked(Code.GPSIFD)), Directory()),
        maker=read_maker_notes(data, start, exif, first.text(Code.Make)),
        truncated=is_dng and any(dng_is_cut_short(raw, len(data)) for raw in raws),
    )


def _raw_frames(images: list[Directory], photometrics: tuple[int, ...]) -> tuple[Directory, ...]:
    """Return the first raw image, and the others of its kind and size, as in a bracket or a pixel shift."""
    full_size = {it.offset: it for it in images if it.number(Code.NewSubfileType) == 0}.values()
    raws = [it for it in full_size if it.number(Code.Photometric) in photometrics]
    alike = (Code.Photometric, Code.ImageLength, Code.ImageWidth)
    return tuple(it for it in raws if all(it.number(code) == raws[0].number(code) for code in alike))


def _rw2_tags(data: mmap.mmap) -> FileTags:
    """Panasonic keeps the ISO among its own tags, and most of the EXIF in the preview."""
    own, preview = _tiff_tags(data, 0), _tiff_tags(data, _after(data, b"Exif\0\0"))
    iso = round(min(max(map(own.first.number, _RW2_ISO_TAGS)), _HIGHEST_ISO))
    photo = Directory([*preview.photo.values(), *own.photo.values(), *[Tag(Code.ISO, SHORT, (iso,))] * (iso > 0)])
    truncated = rw2_is_cut_short(own.first, len(data))
    return replace(own, photo=photo, gps=own.gps or preview.gps, maker=preview.maker, truncated=truncated)


def _picture_exif(data: mmap.mmap) -> int:
    """Return where a picture's EXIF starts, which may be before its pixels or after them."""
    for start in (0, max(len(data) - _SEARCHED_BYTES, 0)):
        if found := re.search(_PICTURE_EXIF, data[start : start + _SEARCHED_BYTES], re.DOTALL):
            return start + found.end()
    return len(data)


def _after(data: mmap.mmap, marker: bytes) -> int:
    """Return where the TIFF data after a regular expression start."""
    found = re.search(marker + rb"(?=II|MM)", data[:_SEARCHED_BYTES], re.DOTALL)
    return found.end() if found else len(data)


def _picked(directory: Directory, codes: tuple[int, ...] | range) -> tuple[Tag, ...]:
    return tuple(directory[code] for code in codes if code in directory)
