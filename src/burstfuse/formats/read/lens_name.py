"""The lens, in the EXIF tags by which editors find its profile."""

from contextlib import suppress
from fractions import Fraction

import numpy as np

from burstfuse.core.tags import RATIONAL, Code, Directory, Tag, text_tag
from burstfuse.formats.read.maker_notes import MakerNotes, lens_range
from burstfuse.formats.xmp import xmp_text

_LONGEST_NAME = 256


def lens_tags(name: str, make: str, focal_range: tuple[float, ...]) -> list[Tag]:
    """Return a tag for each of these that is known. Cameras write dashes and zeros for a lens that they do not know."""
    texts = {Code.LensModel: name, Code.LensMake: make}
    tags = [text_tag(code, text.strip()[:_LONGEST_NAME]) for code, text in texts.items() if text.strip(" -0.mf/")]
    if focal_range:
        parts = (part for value in focal_range for part in (round(100 * value), 100 if value else 0))
        tags.append(Tag(Code.LensSpecification, RATIONAL, tuple(parts)))
    return tags


def stated_lens(first: Directory, photo: Directory, maker: MakerNotes) -> Directory:
    """Return the lens from EXIF or, where that is silent, from XMP, DNG tags or maker notes."""
    xmp, xmp_range = first.data(Code.XMP), np.empty(0)
    with suppress(ValueError, ZeroDivisionError, OverflowError):
        words = xmp_text(xmp, "aux:LensInfo").replace("0/0", "0").split()[:4]
        xmp_range = np.array([float(Fraction(*map(int, word.split("/")[:2]))) for word in words])
    sources = (
        (maker.lens_name, "", maker.lens_range),
        (xmp_text(xmp, "aux:Lens"), "", lens_range(xmp_range)),
        (xmp_text(xmp, "exifEX:LensModel"), xmp_text(xmp, "exifEX:LensMake"), lens_range(first.numbers(Code.LensInfo))),
        (photo.text(Code.LensModel), photo.text(Code.LensMake), lens_range(photo.numbers(Code.LensSpecification))),
    )
    return Directory(tag for source in sources for tag in lens_tags(*source))


def name_from_range(focal_range: list[float]) -> str:
    """Name a lens as its barrel does.

    >>> name_from_range([18, 55, 3.5, 5.6]), name_from_range([20, 20, 0, 0])
    ('18-55mm f/3.5-5.6', '20mm')
    """
    focal, apertures = (
        "-".join(dict.fromkeys(f"{round(value, 1):g}" for value in pair if value))
        for pair in (focal_range[:2], focal_range[2:])
    )
    return f"{focal}mm" + (f" f/{apertures}" if apertures else "")
