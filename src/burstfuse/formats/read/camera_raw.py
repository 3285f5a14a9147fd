"""Camera RAW files: from a decoder's samples and the file's tags to frames."""

import struct
from dataclasses import replace
from pathlib import Path

import numpy as np

from burstfuse.core.burst import Frame, check_size
from burstfuse.core.cfa import tile_pattern
from burstfuse.core.tags import Code, Directory
from burstfuse.errors import InputError
from burstfuse.formats.read.bad_pixels import listed_defects
from burstfuse.formats.read.camera import read_camera
from burstfuse.formats.read.decoded import Decoded
from burstfuse.formats.read.dng import decode_dng, is_beyond_libraw
from burstfuse.formats.read.dng_colour import is_sound_white
from burstfuse.formats.read.lens_opcodes import read_lens
from burstfuse.formats.read.levels import exact_black, exact_white, stated_white
from burstfuse.formats.read.libraw import decode_with_libraw
from burstfuse.formats.read.opcodes import sort_opcodes
from burstfuse.formats.read.sample_opcodes import mapped_signals, mapped_stored_values
from burstfuse.formats.read.tags import FileTags


def read_camera_raw(path: Path, tags: FileTags, index: int = 0) -> tuple[Frame, tuple[str, ...]]:
    """Return one of a file's frames, and notes on what had to be guessed."""
    tags = tags.of_frame(index)
    decoded = decode_dng(path, tags) if is_beyond_libraw(tags.raw) else decode_with_libraw(path, tags, index)
    check_size(str(path), *decoded.samples.shape[1:])
    try:
        with np.errstate(all="ignore"):
            frame, notes = _frame(path, decoded, tags)
    except (ValueError, struct.error) as error:
        raise InputError(
            f"{path} has damaged lens corrections or other opcodes; copy it from the card again."
        ) from error
    if decoded.is_balanced and is_sound_white(decoded.gains):
        frame = _unbalanced(frame)
    if tags.frame_count > 1:  # The file states one exposure for them all.
        frame = replace(frame, name=f"{path} (frame {index})", stated_exposure=None)
    return frame, notes


def _frame(path: Path, decoded: Decoded, tags: FileTags) -> tuple[Frame, tuple[str, ...]]:
    raw, cfa = tags.raw, decoded.cfa
    opcodes = sort_opcodes(raw, decoded)
    defects, defect_notes = listed_defects(opcodes.bad_pixels, decoded, raw)
    black, samples = exact_black(decoded, raw, mapped_stored_values(opcodes.on_stored_values, decoded))
    white = exact_white(decoded, raw)
    white_dn, clip = stated_white(str(path), white, black, cfa)
    # A DNG's colours are shares of each one's own white level.
    lens = read_lens(opcodes.lens, decoded, 1 / np.array(clip))
    if opcodes.on_signals:
        samples, white = mapped_signals(opcodes.on_signals, replace(decoded, samples=samples, black_dn=black), white)
        clip = stated_white(str(path), white, black, cfa, white_dn)[1]
    camera, notes = read_camera(path, decoded, tags, lens)
    seconds, iso, exposure = exposure_facts(camera.exif.photo_directory)
    frame = Frame(
        name=str(path),
        path=path,
        samples=samples,
        cfa=cfa,
        black_dn=black,
        white_dn=white_dn,
        stated_clip=clip,
        listed_defects=defects,
        camera=camera,
        stated_exposure=exposure and exposure / 2**camera.lift_ev,
        exposure_s=seconds,
        iso=iso,
    )
    return frame, notes + defect_notes + opcodes.notes


def _unbalanced(frame: Frame) -> Frame:
    """Take the camera's white balance out of the samples, so that they are what its matrix and gains describe."""
    shares = frame.camera.colour.neutral / frame.camera.colour.neutral.max()
    black, factor = (tile_pattern(it, *frame.shape) for it in (frame.black_dn, shares.astype(np.float32)[frame.cfa]))
    samples = np.rint((frame.samples - black) * factor + black).astype(np.uint16)
    red, green, blue = (shares * frame.stated_clip).tolist()
    return replace(frame, samples=samples, stated_clip=(red, green, blue))


def exposure_facts(photo: Directory) -> tuple[float | None, float | None, float | None]:
    """Return the shutter time, the ISO and the `stated_exposure`, as far as an EXIF directory has them."""
    seconds, iso = (value if 0 < value < 1e7 else None for value in map(photo.number, (Code.ExposureTime, Code.ISO)))
    return seconds, iso, stated_exposure(seconds, iso, photo.number(Code.FNumber))


def stated_exposure(seconds: float | None, iso: float | None, f_number: float | None) -> float | None:
    """Return time x ISO / f-number squared. A manual lens states no f-number, and then it is taken as fixed."""
    value = (seconds or 0) * (iso or 100) / (f_number if f_number and 0.3 < f_number < 500 else 1) ** 2
    return value if 1e-9 < value < 1e12 else None
