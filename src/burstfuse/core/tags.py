"""TIFF, EXIF and DNG tags, which travel with a frame from its file into the result."""

from collections.abc import Iterable
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from burstfuse.runtime.arrays import Array

BYTE, ASCII, SHORT, LONG, RATIONAL, UNDEFINED, SRATIONAL = 1, 2, 3, 4, 5, 7, 10
FLOAT_SAMPLES = 3
CFA, LINEAR_RAW = 32803, 34892  # The values of Photometric for raw data.
D65 = 21  # Among EXIF's light sources.
SOFTWARE = "burstfuse"  # What the files that we write say of their maker.


class Code(IntEnum):
    """Tags by their names in TIFF, EXIF and DNG."""

    NewSubfileType, ImageWidth, ImageLength, BitsPerSample, Compression, Photometric = 254, 256, 257, 258, 259, 262
    Make, Model, StripOffsets, Orientation, SamplesPerPixel, RowsPerStrip = 271, 272, 273, 274, 277, 278
    StripByteCounts, PlanarConfiguration, Software, DateTime, Artist, Predictor = 279, 284, 305, 306, 315, 317
    TileWidth, TileLength, TileOffsets, TileByteCounts, SubIFDs, SampleFormat = 322, 323, 324, 325, 330, 339
    YCbCrSubSampling, ReferenceBlackWhite, CFARepeatPatternDim, CFAPattern = 530, 532, 33421, 33422
    ExposureTime, FNumber, ExifIFD, GPSIFD, ISO, ExifVersion = 33434, 33437, 34665, 34853, 34855, 36864
    DateTimeOriginal, ExposureBias, FocalLength, SubSecTimeOriginal = 36867, 37380, 37386, 37521
    ColorSpace, LensModel, DNGVersion, DNGBackwardVersion, UniqueCameraModel = 40961, 42036, 50706, 50707, 50708
    BlackLevelRepeatDim, BlackLevel, BlackLevelDeltaH, BlackLevelDeltaV = 50713, 50714, 50715, 50716
    WhiteLevel, DefaultCropOrigin, DefaultCropSize, ColorMatrix1, ColorMatrix2 = 50717, 50719, 50720, 50721, 50722
    AsShotNeutral, AsShotWhiteXY, BaselineExposure, CalibrationIlluminant1 = 50728, 50729, 50730, 50778
    ActiveArea, OpcodeList1, OpcodeList2, OpcodeList3 = 50829, 51008, 51009, 51022
    XMP, Copyright, MakerNote, BodySerialNumber, LensSpecification, LensMake = 700, 33432, 37500, 42033, 42034, 42035
    ICCProfile, CFAPlaneColor, CFALayout, LinearizationTable, DefaultScale = 34675, 50710, 50711, 50712, 50718
    CameraCalibration1, CameraCalibration2, AnalogBalance, LensInfo, ShadowScale = 50723, 50724, 50727, 50736, 50739
    CalibrationIlluminant2, CameraCalibrationSignature, ProfileCalibrationSignature = 50779, 50931, 50932
    RowInterleaveFactor, BaselineExposureOffset, DefaultBlackRender, DefaultUserCrop = 50975, 51109, 51110, 51125
    XResolution, YResolution, ResolutionUnit, FlashpixVersion = 282, 283, 296, 40960
    YCbCrPositioning, ComponentsConfiguration, PixelXDimension, PixelYDimension = 531, 37121, 40962, 40963
    ProfileGainTableMap, ProfileGainTableMap2, ColumnInterleaveFactor = 52525, 52544, 52547


AS_SHOT_TAGS = (Code.AsShotNeutral, Code.AsShotWhiteXY)


class Compression(IntEnum):
    NONE, JPEG, DEFLATE, VC5, LOSSY_JPEG, JPEG_XL = 1, 7, 8, 9, 34892, 52546

    @staticmethod
    def of(directory: Directory) -> int:
        return int(directory.number(Code.Compression))


class Tag(NamedTuple):
    """A tag's values are bytes, or numbers with each fraction as its numerator and denominator."""

    code: int
    kind: int
    values: bytes | tuple[float, ...]

    @property
    def numbers(self) -> Array:
        """The values with fractions divided out; 0/0, which means unknown, gives 0."""
        values = np.array(list(self.values), np.float64)
        if self.kind in (RATIONAL, SRATIONAL):
            return np.divide(values[::2], values[1::2], out=np.zeros(len(values) // 2), where=values[1::2] != 0)
        return np.nan_to_num(values, posinf=0, neginf=0)


class Directory(dict[int, Tag]):
    """Tags by their codes.

    Attributes:
        order: The byte order of the file that it was read from, as `struct` writes it.
        offset, next_offset: Where it and the next in its chain lie, counted from the start of the TIFF data.
        places: Where in the file each tag's values lie.
    """

    def __init__(self, tags: Iterable[Tag] = ()) -> None:
        super().__init__((tag.code, tag) for tag in tags)
        self.order, self.offset, self.next_offset = "<", 0, 0
        self.places: dict[int, int] = {}

    def numbers(self, code: int) -> Array:
        return self[code].numbers if code in self else np.empty(0)

    def number(self, code: int) -> float:
        """Return a tag's first value, or 0 where it is missing."""
        return float(self.numbers(code)[:1].sum())

    def data(self, code: int) -> bytes:
        return values if code in self and isinstance(values := self[code].values, bytes) else b""

    def text(self, code: int) -> str:
        return self.data(code).partition(b"\0")[0].decode(errors="replace").strip()


def text_tag(code: int, text: str) -> Tag:
    return Tag(code, ASCII, text.encode() + b"\0")


def fraction_tag(code: int, values: Array | float, kind: int = RATIONAL, denominator: int = 10**6) -> Tag:
    """Return `values` as fractions, with a smaller denominator if they would not fit."""
    denominator = max(1, min(denominator, int((2**31 - 1) / max(float(np.abs(values).max()), 1))))
    numerators = np.rint(np.clip(np.ravel(values) * np.float64(denominator), 1 - 2**31, 2**31 - 1)).astype(int).tolist()
    return Tag(code, kind, tuple(part for numerator in numerators for part in (numerator, denominator)))
