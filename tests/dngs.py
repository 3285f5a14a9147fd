"""DNG and camera files that are written without our own writer, and their tags as independent readers see them."""

import json
import struct
import subprocess

import numpy as np
import tifffile

from burstfuse.core.colour import XYZ_TO_SRGB
from burstfuse.core.tags import UNDEFINED, Tag


def opcodes(code, *entries):
    listed = b"".join(struct.pack(">4I", number, 0x01030000, 0, len(data)) + data for number, data in entries)
    return Tag(code, UNDEFINED, struct.pack(">I", len(entries)) + listed)


def fractions(code, values):
    parts = [part for value in np.ravel(values) for part in (round(value * 10**6), 10**6)]
    return code, "2i", len(parts) // 2, parts


def integers(code, *values):
    return code, "I", len(values), values


def blob(code, data):
    return code, 7, len(data), data


MOSAIC = [(33421, "H", 2, (2, 2)), (33422, "B", 4, (0, 1, 1, 2))]
# A camera that records linear sRGB.
CAMERA = [
    *((271, "s", 0, "Maker"), (272, "s", 0, "Model"), (50706, "B", 4, (1, 4, 0, 0))),
    *(fractions(50721, XYZ_TO_SRGB), integers(50778, 21), fractions(50728, (1, 1, 1))),
]


def write_dng(path, values, *tags, without=(), **options):
    """Write (H, W) RGGB or (H, W, 3) linear values with tifffile."""
    chosen = {tag[0]: tag for tag in (*CAMERA, *MOSAIC * (values.ndim == 2), *tags) if tag[0] not in without}
    layout = {"photometric": "cfa"} if values.ndim == 2 else {"photometric": 34892, "planarconfig": "contig"}
    tifffile.imwrite(path, values, extratags=list(chosen.values()), metadata=None, subfiletype=0, **layout, **options)
    return path


def exiftool(path, *options):
    return json.loads(subprocess.check_output(["exiftool", "-json", *options, path]))[0]


def stored_tags(path):
    """The values in the first and the raw directory of one of our DNGs, with fractions divided out."""
    with tifffile.TiffFile(path) as file:
        tags = [*file.pages.first.tags, *file.pages.first.pages[0].tags]
        return {
            tag.code: np.divide(tag.value[::2], tag.value[1::2]).squeeze() if tag.dtype in (5, 10) else tag.value
            for tag in tags
        }
