"""Simulated bursts as the files that a camera or the challenge would give."""

import io
import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from burstfuse.challenge.layout import tiff_bytes
from burstfuse.core.burst import Frame
from burstfuse.core.tags import LONG, SHORT, SOFTWARE, Code, Tag, fraction_tag, text_tag
from burstfuse.core.tiles import Box
from burstfuse.formats.tiff import TiffWriter
from burstfuse.formats.write.dng import camera_tags, raw_tags
from burstfuse.formats.write.layout import strip_tags
from burstfuse.formats.write.metadata import shot_tags
from burstfuse.formats.write.target import make_folder, write_bytes
from burstfuse.runtime.parallel import parallel_map
from burstfuse.simulate.camera import Simulation
from burstfuse.simulate.controls import Controls
from burstfuse.simulate.dataset import SimulatedSet


def frame_dng(frame: Frame, *extra: Tag) -> bytes:
    """Return an integer frame as the uncompressed DNG that a camera might have written, with `extra` tags."""
    camera, layers = frame.camera, len(frame.cfa)
    writer = TiffWriter(buffer := io.BytesIO())
    pattern = frame.cfa if layers == 1 and not camera.monochrome else None
    black = frame.black_dn[:, :1, :1] if pattern is None else frame.black_dn[:, :2, :2]
    photo = [fraction_tag(Code.ExposureTime, frame.exposure_s)] if frame.exposure_s else []
    photo += [Tag(Code.ISO, SHORT, (round(frame.iso),))] if frame.iso else []
    tags = [
        *strip_tags(writer, frame.samples.transpose(1, 2, 0).astype("<u2").tobytes(), frame.shape[0]),
        *raw_tags(frame.shape, layers, pattern, camera.crop and Box(*camera.crop)),
        Tag(Code.BlackLevelRepeatDim, SHORT, black.shape[1:]),
        fraction_tag(Code.BlackLevel, black, denominator=256),
        Tag(Code.WhiteLevel, LONG, (round(frame.white_dn),) * layers),
        *camera_tags(camera),
        *shot_tags(writer, camera, *photo),
        text_tag(Code.Software, f"{SOFTWARE} simulator"),
    ]
    writer.finish([*tags, *extra])
    return buffer.getvalue()


def save_frames(frames: tuple[Frame, ...], folder: Path, *, force: bool = False) -> None:
    """Write frame-0.dng, frame-1.dng and so on."""
    make_folder(folder)
    for index, frame in enumerate(frames):
        write_bytes(folder / f"frame-{index}.dng", frame_dng(frame), force=force)


def save_set(bursts: SimulatedSet, count: int, folder: Path, *, force: bool = False) -> None:
    """Write the first `count` bursts: in the challenge's layout for ``ntire``, and else as folders of DNG files."""

    def save(number: int) -> None:
        simulation = bursts.burst(number)
        if bursts.preset == "ntire":
            files = _challenge_files(simulation, bursts.controls, f"Scene-{number:03}")
        else:
            save_frames(simulation.burst.frames, folder / f"{number:03}", force=force)
            files = _answers(simulation, f"{number:03}")
        for name, data in files:
            write_bytes(folder / name, data, force=force)

    make_folder(folder, empty=not force)
    parallel_map(save, range(count), "Simulating")


def _challenge_files(simulation: Simulation, controls: Controls, scene: str) -> Iterator[tuple[str, bytes]]:
    for index, frame in enumerate(simulation.burst.frames):
        yield f"{scene}-in-{index}.tif", tiff_bytes(frame.samples[0])
    yield f"{scene}-gt.tif", tiff_bytes(controls.shown(simulation.camera_rgb).transpose(1, 2, 0))


def _answers(simulation: Simulation, name: str) -> Iterator[tuple[str, bytes]]:
    burst = simulation.burst
    to_srgb = burst.frames[0].camera.colour.camera_to_srgb
    yield f"{name}-truth.tif", tiff_bytes(np.tensordot(simulation.camera_rgb, to_srgb, (0, 1)))
    if simulation.fine_rgb is not None:
        yield f"{name}-truth-x2.tif", tiff_bytes(np.tensordot(simulation.fine_rgb, to_srgb, (0, 1)))
    yield f"{name}.json", json.dumps({"reference": burst.reference, "exposures": simulation.exposures}).encode()
