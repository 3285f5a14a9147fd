"""The little that we need of each maker's own tags: the lens, and how the frame was stored."""

from collections.abc import Callable
from mmap import mmap
from typing import NamedTuple

import numpy as np

from burstfuse.core.tags import Code, Directory
from burstfuse.formats.tiff import BYTE_ORDERS, read_directory
from burstfuse.runtime.arrays import Array

CANON_SETTINGS = 0x0001
_CANON_LENS_NAME, _CANON_FOCAL_RANGE = 0x0095, slice(23, 26)
_NIKON_STORAGE, _NIKON_LENS, _NIKON_COMPRESSION, _NIKON_MULTIPLE_EXPOSURE = 0x0051, 0x0084, 0x0093, 0x00B0
_NIKON_HIGH_EFFICIENCY = (13, 14)
_FUJI_LENS = range(0x1404, 0x1408)
_OLYMPUS_EQUIPMENT, _OLYMPUS_LENS_NAME = 0x2010, 0x0203
_PANASONIC_LENS_NAME = 0x0051
_PENTAX_SETTINGS, _PENTAX_MULTIPLE_EXPOSURE_AT = 0x0205, 10


class MakerNotes(NamedTuple):
    """
    Attributes:
        lens_range: The shortest and longest focal lengths, and the f-number at each, or 0 where that is unknown.
        multiple_exposure: The camera may have added several exposures, which it balances first.
        high_efficiency: The data are in Nikon's compression of that name.
    """

    lens_name: str = ""
    lens_range: tuple[float, ...] = ()
    multiple_exposure: bool = False
    high_efficiency: bool = False


def read_maker_notes(data: mmap, start: int, photo: Directory, make: str) -> MakerNotes:
    """Return the notes in an EXIF directory of the TIFF data at `start`."""
    if not (note := photo.data(Code.MakerNote)):
        return MakerNotes()
    place = photo.places[Code.MakerNote]

    def in_file(skip: int, order: str = photo.order) -> Directory:
        return read_directory(data, start, place + skip - start, order)

    def in_note(offset: int, order_at: int) -> Directory:
        return read_directory(data, place, offset, BYTE_ORDERS.get(note[order_at : order_at + 2], photo.order))

    def olympus(order_at: int) -> MakerNotes:
        equipment = in_note(int(in_note(order_at + 4, order_at).number(_OLYMPUS_EQUIPMENT)), order_at)
        return MakerNotes(lens_name=equipment.text(_OLYMPUS_LENS_NAME))

    by_signature: dict[bytes, Callable[[], MakerNotes]] = {
        b"Nikon\0\2": lambda: _nikon(read_directory(data, place + 10)),
        b"FUJIFILM": lambda: _fuji(read_directory(data, place, int.from_bytes(note[8:12], "little"), "<")),
        b"OLYMPUS\0": lambda: olympus(8),
        b"OM SYSTEM\0": lambda: olympus(12),
        b"Panasonic\0": lambda: MakerNotes(lens_name=in_file(12).text(_PANASONIC_LENS_NAME)),
        b"AOC\0": lambda: _pentax(in_file(6, BYTE_ORDERS.get(note[4:6], photo.order))),
        b"PENTAX \0": lambda: _pentax(in_note(10, 8)),
    }
    for signature, read in by_signature.items():
        if note.startswith(signature):
            return read()
    unsigned = {"Canon": canon_notes, "NIKON": _nikon}.get(make[:5])
    return unsigned(in_file(0)) if unsigned else MakerNotes()


def canon_notes(notes: Directory) -> MakerNotes:
    name, focal = notes.text(_CANON_LENS_NAME), notes.numbers(CANON_SETTINGS)[_CANON_FOCAL_RANGE]
    if len(focal) < 3:
        return MakerNotes(lens_name=name)
    longest, shortest = focal[:2] / max(focal[2], 1)
    return MakerNotes(lens_name=name, lens_range=lens_range(np.array([shortest, longest, 0, 0])))


def _nikon(notes: Directory) -> MakerNotes:
    compression = notes.number(_NIKON_COMPRESSION) or notes.numbers(_NIKON_STORAGE)[10:11].sum()
    return MakerNotes(
        lens_range=lens_range(notes.numbers(_NIKON_LENS)),
        multiple_exposure=any(notes.data(_NIKON_MULTIPLE_EXPOSURE)[4:8]),
        high_efficiency=compression in _NIKON_HIGH_EFFICIENCY,
    )


def _fuji(notes: Directory) -> MakerNotes:
    return MakerNotes(lens_range=lens_range(np.array([notes.number(code) for code in _FUJI_LENS])))


def _pentax(notes: Directory) -> MakerNotes:
    return MakerNotes(
        multiple_exposure=any(it & 1 for it in notes.data(_PENTAX_SETTINGS)[_PENTAX_MULTIPLE_EXPOSURE_AT:][:1])
    )


def lens_range(values: Array) -> tuple[float, ...]:
    """Return four numbers that can describe a lens, or none."""
    is_sound = len(values) == 4 and 0 < values[0] <= values[1] < 10_000 and 0 <= values.min() <= values[2:].max() < 100
    return tuple(values.tolist()) if is_sound else ()
