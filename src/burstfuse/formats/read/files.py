"""Read a burst from files of any supported kind."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from burstfuse.core.burst import Burst, Frame, check_count
from burstfuse.errors import InputError
from burstfuse.formats.read.camera_raw import read_camera_raw
from burstfuse.formats.read.mosaic import Levels, burst_from_arrays, read_mosaic, with_settings
from burstfuse.formats.read.paths import MOSAIC_SUFFIXES, PICTURE_SUFFIXES
from burstfuse.formats.read.picture_file import read_picture, unstated_pattern
from burstfuse.formats.read.tags import FileTags, read_tags
from burstfuse.runtime.arrays import Array
from burstfuse.runtime.naming import named
from burstfuse.runtime.parallel import parallel_map
from burstfuse.runtime.spool import Spool


def read_files(
    paths: Sequence[Path],
    *,
    cfa: str | None = None,
    black: Levels | None = None,
    white: Levels | None = None,
    exposures: Sequence[float] | None = None,
    wb: Sequence[float] | None = None,
    fills_type: bool = False,
) -> Burst:
    """Read camera RAW files, pictures, or bare TIFF or PNG mosaics. The other keywords are `burstfuse.read_burst`'s.

    Args:
        fills_type: Without `white`, a mosaic's white is its type's, and is not guessed from its samples.
    """
    check_count(len(paths))
    for path in paths:
        _check_readable(path)
    bare = [path for path in paths if path.suffix.lower() in MOSAIC_SUFFIXES]
    pictures = [path for path in paths if path.suffix.lower() in PICTURE_SUFFIXES]
    is_described = any(value is not None for value in (cfa, black, white))
    if len(bare) + len(pictures) == len(paths) and not is_described:
        from burstfuse.formats.read.developed import read_pictures  # RAW files are read without OpenCV.

        return read_pictures(paths, exposures, wb)
    if pictures:
        remedy = f"leave out {named('cfa')}, {named('black')} and {named('white')}"
        remedy = remedy if is_described else "pass either the RAW files or the pictures"
        raise InputError(f"{pictures[0]} is a developed picture, not a RAW file; {remedy}.")
    if not bare:
        if is_described:
            needless = f"{named('cfa')}, {named('black')} and {named('white')}"
            raise InputError(f"{paths[0]} states its own pattern and levels; leave out {needless}.")
        return with_settings(_read_raw_files(paths), exposures, wb)
    if len(bare) < len(paths):
        raise InputError(f"{bare[0]} is a TIFF or PNG among other kinds of file; pass only the frames of one burst.")

    with Spool(len(paths)) as spool:
        arrays, whites = zip(*parallel_map(lambda path: _read_bare(path, spool), paths, "Reading"), strict=True)
    if fills_type and white is None:
        white = whites[0]
    if cfa is None:
        raise unstated_pattern(paths[0])
    names = list(map(str, paths))
    black = 0 if black is None else black
    burst = burst_from_arrays(arrays, cfa=cfa, black=black, white=white, exposures=exposures, wb=wb, names=names)
    frames = tuple(replace(frame, path=path) for frame, path in zip(burst.frames, paths, strict=True))
    notes = _gamma_notes(paths[0]) if cfa.upper() == "RGB" and whites[0] > 1 else ()
    return replace(burst, frames=frames, notes=burst.notes + notes)


def _gamma_notes(path: Path) -> tuple[str, ...]:
    """Say so if a file that was declared linear has a curve in its profile, or too few bits to do without one."""
    with suppress(InputError):
        picture = read_picture(path, read_tags(path))
        if not picture.profile.is_linear if picture.profile else picture.pixels.itemsize == 1:
            return (f"{path} is a developed picture, but was merged as linear light; leave out {named('cfa')}.",)
    return ()


def _read_bare(path: Path, spool: Spool) -> tuple[Array, float]:
    """Return a file's samples in the type that a frame holds, and the white of the type that it stored."""
    image = read_mosaic(path)
    white = 1.0 if image.dtype.kind == "f" else 256.0**image.itemsize - 1
    held = np.uint16 if np.can_cast(image.dtype, np.uint16) else np.float32 if image.dtype.kind == "f" else None
    with np.errstate(over="ignore"):  # What overflows is refused later.
        return spool.keep(np.ascontiguousarray(image, held)), white


def _read_raw_files(paths: Sequence[Path]) -> Burst:
    tags = {path: read_tags(path) for path in paths}
    if 0 < len(merges := [path for path in paths if tags[path].is_merge_result]) < len(paths):
        raise InputError(f"{merges[0]} is an earlier merge among a camera's frames; remove it from the burst.")
    shots = [(path, tags[path], index) for path in paths for index in range(tags[path].frame_count)]
    check_count(len(shots))

    def read(shot: tuple[Path, FileTags, int]) -> tuple[Frame, tuple[str, ...]]:
        frame, notes = read_camera_raw(*shot)
        return replace(frame, samples=spool.keep(frame.samples)), notes

    with Spool(len(shots)) as spool:
        frames, notes = zip(*parallel_map(read, shots, "Reading"), strict=True)
    return Burst(frames=frames, notes=tuple(dict.fromkeys(sum(notes, ()))))


def _check_readable(path: Path) -> None:
    if not (path.is_file() and os.access(path, os.R_OK)):
        raise InputError(f"{path} is not a readable file; check the path and its permissions.")
    if path.stat().st_size == 0:
        raise InputError(f"{path} is empty; copy it from the card again, or remove it from the burst.")
