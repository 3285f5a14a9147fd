"""The challenge's flat folder: Scene-NNN-in-K.tif, Scene-NNN-gt.tif and Scene-NNN-out.tif."""

import io
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from burstfuse.core.burst import Burst, check_size
from burstfuse.core.cfa import cfa_name
from burstfuse.errors import InputError
from burstfuse.formats.challenge import SCENE_CFA, challenge_frame, read_scene, scene_of
from burstfuse.formats.read.paths import natural_key
from burstfuse.formats.read.picture_file import decoding
from burstfuse.runtime.arrays import Array, Floats


@dataclass(frozen=True, slots=True)
class Scene:
    name: str
    frames: tuple[Path, ...]
    truth: Path | None

    def read(self) -> Burst:
        return read_scene(self.frames)


def find_scenes(folder: Path) -> tuple[Scene, ...]:
    """Return a folder's scenes in natural order. Every scene must have as many frames as the fullest one."""
    found: dict[str, dict[int, Path]] = {}
    for path in listing(folder):
        if frame := challenge_frame(path):
            found.setdefault(frame[0], {})[frame[1]] = path
    if not found:
        raise InputError(f"{folder} holds no files named like Scene-000-in-0.tif; check the path.")
    count = 1 + max(max(frames) for frames in found.values())
    for name, frames in found.items():
        if len(frames) < count:
            missing = next(number for number in range(count) if number not in frames)
            raise InputError(f"{folder / name}-in-{missing}.tif is missing; restore it, or remove the scene.")
    truths = find_images(folder, "gt")
    return tuple(
        Scene(name, tuple(frames[k] for k in range(count)), truths.get(name)) for name, frames in found.items()
    )


def find_pairs(folder: Path) -> tuple[Scene, ...]:
    """Return a folder's scenes, each of which must have its ground truth."""
    scenes = find_scenes(folder)
    for scene in scenes:
        if scene.truth is None:
            raise InputError(f"{folder / scene.name}-gt.tif is missing; use the training set, which has ground truth.")
    return scenes


def common_shape(scenes: Sequence[Scene]) -> tuple[int, int]:
    """Return the height and width that the scenes' first frames must all have."""
    import tifffile

    shapes = []
    for path in (scene.frames[0] for scene in scenes):
        with decoding(path), tifffile.TiffFile(path) as file:
            shapes.append((file.pages.first.imagelength, file.pages.first.imagewidth))
        if shapes[-1] != shapes[0]:
            raise InputError(f"{path} differs in size from {scenes[0].frames[0].name}; use scenes of one size.")
    return shapes[0]


def find_images(folder: Path, role: str) -> dict[str, Path]:
    """Return the ``"gt"`` or ``"out"`` images by scene name."""
    return {name: path for path in listing(folder) if (name := scene_of(path.name, role))}


def listing(folder: Path) -> list[Path]:
    try:
        return sorted(folder.iterdir(), key=natural_key)
    except OSError as error:
        raise InputError(
            f"{folder} cannot be listed ({error.strerror}); name the folder that holds the scenes."
        ) from error


def read_rgb(path: Path | zipfile.Path) -> Array:
    """Return the (H, W, 3) uint8, uint16 or float samples of a TIFF file, as stored."""
    import tifffile

    try:
        image = tifffile.imread(io.BytesIO(path.read_bytes()))
    except Exception as error:  # Decoders raise anything at all on damaged data.
        raise InputError(f"{path} is truncated, damaged or not a TIFF image; write or download it again.") from error
    if image.ndim == 3 and image.shape[0] == 3 != image.shape[2]:
        image = image.transpose(1, 2, 0)
    if image.ndim != 3 or image.shape[2] != 3 or not (image.dtype.kind == "f" or image.dtype in (np.uint8, np.uint16)):
        raise InputError(f"{path} holds {image.dtype} of shape {image.shape}; it must be 8-bit, 16-bit or float RGB.")
    check_size(str(path), *image.shape[:2])
    if not np.isfinite(image).all():
        raise InputError(f"{path} holds NaN or infinite values; write it again without them.")
    return image


def quantise(display: Array) -> Array:
    """Return 8-bit values by truncation, as the challenge's scorer makes them of the ground truth."""
    return np.clip(display * 255, 0, 255).astype(np.uint8)


def unit_range(image: Array) -> Floats:
    """Return integers scaled to [0, 1], and floats as they are."""
    return image.astype(np.float32) / np.float32(np.iinfo(image.dtype).max if image.dtype.kind == "u" else 1)


def read_truth(scene: Scene, burst: Burst) -> Floats:
    """Return a scene's (H, W, 3) display-encoded ground truth."""
    assert scene.truth is not None
    truth = unit_range(read_rgb(scene.truth))
    if truth.shape[:2] != burst.frames[0].shape:
        raise InputError(f"{scene.truth} differs in size from its frames; download the scene again.")
    return truth


def stack_mosaics(burst: Burst) -> Floats:
    """Return the (9, H, W) signal that the challenge's networks read."""
    first = burst.frames[0]
    if len(burst.frames) != 9 or cfa_name(first.cfa) != SCENE_CFA or first.shape[0] % 2 or first.shape[1] % 2:
        raise InputError(f"{first.name} is not one of nine even-sized GRBG frames; use the default model for it.")
    return np.concatenate([frame.samples / np.float32(frame.white_dn) for frame in burst.frames], dtype=np.float32)


def tiff_bytes(image: Array) -> bytes:
    """Return an uncompressed TIFF file of an (H, W) mosaic or an (H, W, 3) picture."""
    import tifffile

    buffer = io.BytesIO()
    tifffile.imwrite(buffer, image, photometric="rgb" if image.ndim == 3 else "minisblack", metadata=None)
    return buffer.getvalue()
