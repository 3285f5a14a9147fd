"""Frames without metadata: arrays, and mosaics stored as TIFF or PNG."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from burstfuse.core.burst import Burst, Camera, Frame, check_count, check_size
from burstfuse.core.cfa import parse_cfa
from burstfuse.core.colour import CameraColour
from burstfuse.core.tags import AS_SHOT_TAGS, Directory
from burstfuse.errors import InputError
from burstfuse.formats.read.dng_colour import dng_matrix
from burstfuse.formats.read.levels import stated_white
from burstfuse.formats.read.picture_file import check_fits, decoding
from burstfuse.runtime.arrays import Array
from burstfuse.runtime.naming import named
from burstfuse.runtime.spool import release

Levels = float | Sequence[float] | Array
_LARGEST_SAMPLE = 1e9


def read_mosaic(path: Path) -> Array:
    """Return the (H, W) or (3, H, W) samples of a TIFF or PNG file."""
    with decoding(path):
        if path.suffix.lower() == ".png":
            import imagecodecs

            data = path.read_bytes()
            if not data.startswith(b"\x89PNG"):
                raise ValueError("no signature")
            check_fits(path, int.from_bytes(data[20:24]), int.from_bytes(data[16:20]))
            image = imagecodecs.png_decode(data)
        else:
            import tifffile

            with tifffile.TiffFile(path) as file:
                page = file.pages.first
                check_fits(path, page.imagelength, page.imagewidth)
                image = page.asarray() if len(file.pages) == 1 else file.asarray()
    if image.ndim == 3 and image.shape[2] == 3:
        planes = image.transpose(2, 0, 1)
        # Some programs save a mosaic as three equal channels.
        return planes[0] if (planes == planes[0]).all() else planes
    return image


def burst_from_arrays(
    arrays: Sequence[Array] | Array,
    *,
    cfa: str,
    black: Levels = 0,
    white: Levels | None = None,
    exposures: Sequence[float] | None = None,
    wb: Sequence[float] | None = None,
    names: Sequence[str] | None = None,
) -> Burst:
    """Make a burst from linear sensor data. The arrays are never modified.

    Args:
        arrays: (N, H, W), or N arrays of (H, W); each is (H, W, 3) or (3, H, W) for ``cfa="RGB"``.
        cfa: The pattern from the top-left pixel, such as ``"RGGB"``; or ``"mono"``.
        black: One level, three (R, G, B), or one per site of the pattern, row by row.
        white: One level or three. By default 1 for floats, and for integers the bit depth that the data fill.
        exposures: Relative exposures, one per frame. They are a prior: the ratios are measured from the pixels.
        wb: Red and blue gains that make the scene's white neutral.
        names: What messages call the frames.
    """
    check_count(len(arrays))
    camera = Camera(monochrome=cfa.upper() == "MONO")
    layout = parse_cfa("RGGB" if camera.monochrome else cfa)
    names = names or [f"frame {index}" for index in range(len(arrays))]
    stacks = [as_samples(np.asarray(array), len(layout), name) for array, name in zip(arrays, names, strict=True)]
    for array, name in zip(arrays, names, strict=True):
        if (np.asarray(array).dtype.kind == "f") != (np.asarray(arrays[0]).dtype.kind == "f"):
            raise InputError(f"{name} and {names[0]} mix integer and float samples; save all frames the same way.")
    notes: tuple[str, ...] = ()
    if white is None:
        peak = max(_extremes(samples)[1] for samples in stacks)
        # Unclipped float data may pass 1, but not by as much as data in counts do.
        if np.asarray(arrays[0]).dtype.kind == "f" and peak < 64:
            white = 1.0
        else:
            white = 2.0 ** max(8, math.ceil(math.log2(max(peak, 0) + 1))) - 1
            notes = (f"No white level was given, so {white:g} was assumed; set it with {named('white')}.",)
    black_dn = _per_site(black, layout, "black")
    white_dn, clip = stated_white(names[0], _per_site(white, layout, "white"), black_dn, layout)
    frames = tuple(
        Frame(
            name=name,
            samples=samples,
            cfa=layout,
            black_dn=black_dn,
            white_dn=white_dn,
            stated_clip=clip,
            camera=camera,
        )
        for name, samples in zip(names, stacks, strict=True)
    )
    return with_settings(Burst(frames=frames, notes=notes), exposures, wb)


def with_settings(burst: Burst, exposures: Sequence[float] | None, wb: Sequence[float] | None) -> Burst:
    """Put the user's exposures and white balance in place of the stated ones."""
    frames = list(burst.frames)
    if exposures is not None:
        if len(exposures) != len(frames) or not all(0 < value < math.inf for value in exposures):
            raise InputError(
                f"{named('exposures')} needs {len(frames)} positive numbers, one per frame, not {list(exposures)}."
            )
        frames = [replace(frame, stated_exposure=float(value)) for frame, value in zip(frames, exposures, strict=True)]
    if wb is not None:
        if frames[0].camera.monochrome:
            raise InputError(f"{frames[0].name} is monochrome, so it has no white balance; leave out {named('wb')}.")
        if len(wb) != 2 or not all(0.05 <= gain <= 20 for gain in wb):
            raise InputError(
                f"{named('wb')} needs a red and a blue gain between 0.05 and 20, such as 2,1.5, not {list(wb)}."
            )
        for index, frame in enumerate(frames):
            camera = frame.camera
            matrix = dng_matrix(Directory(camera.dng_tags), neutral := 1 / np.array([wb[0], 1, wb[1]]))
            colour = CameraColour(
                xyz_to_camera=camera.colour.xyz_to_camera if matrix is None else matrix, neutral=neutral
            )
            tags = tuple(tag for tag in camera.dng_tags if tag.code not in AS_SHOT_TAGS)
            frames[index] = replace(frame, camera=replace(camera, colour=colour, dng_tags=tags))
    return replace(burst, frames=tuple(frames))


def as_samples(array: Array, layers: int, name: str) -> Array:
    """Return an image as a frame holds it, or say why it is no sensor data."""
    if layers == 3 and array.shape[2:] == (3,):
        array = array.transpose(2, 0, 1)
    if array.shape[:-2] != (() if layers == 1 else (3,)) or array.ndim < 2 or array.dtype.kind not in "uif":
        wanted = "a one-channel mosaic" if layers == 1 else "three channels of linear RGB"
        raise InputError(f"{name} holds {array.dtype} of shape {array.shape}; pass {wanted}, not a developed picture.")
    check_size(name, *array.shape[-2:])
    dtype = np.uint16 if np.can_cast(array.dtype, np.uint16) else np.float32
    if dtype is np.float32 and not all(abs(value) < _LARGEST_SAMPLE for value in _extremes(array)):
        raise InputError(f"{name} holds NaN, infinite or absurdly large samples; replace them with sensor values.")
    return np.ascontiguousarray(array, dtype).reshape(layers, *array.shape[-2:])


def _extremes(samples: Array) -> tuple[float, float]:
    least, most = float(samples.min()), float(samples.max())
    release(samples)
    return least, most


def _per_site(levels: Levels, layout: Array, kind: str) -> Array:
    values = np.ravel(levels).astype(np.float32)
    if np.isfinite(values).all():
        if len(values) in (1, 3):
            return np.resize(values, 3)[layout]
        if len(values) == layout.size:
            return values.reshape(layout.shape)
    raise InputError(f"{named(kind)} needs one level, three (R, G, B) or one per site of the pattern, not {levels}.")
