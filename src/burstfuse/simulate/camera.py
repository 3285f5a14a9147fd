"""Photograph a scene: lens, moving subjects, camera motion, shake, and last the sensor."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from burstfuse.core.burst import Burst, Camera, Frame
from burstfuse.runtime.arrays import Floats
from burstfuse.runtime.filters import block_means
from burstfuse.runtime.parallel import parallel_map
from burstfuse.simulate.lens import focused, with_fringes
from burstfuse.simulate.mishaps import spoil_file, spoil_light
from burstfuse.simulate.movement import random_shake, random_subject, random_viewpoint, swaying
from burstfuse.simulate.sensor import VirtualSensor
from burstfuse.simulate.settings import Shoot

_REFERENCE_S = 1 / 500
_BAND_ROWS = 64


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Simulation:
    """A burst and its answers.

    Attributes:
        camera_rgb: (3, H, W), what the reference frame would show without noise, mosaic or clipping.
        fine_rgb: (3, 2H, 2W), the same at twice the size, if the scene was that fine.
        exposures: The true exposures, relative to the reference.
        offsets_yx_px: Per frame (2, H, W): its pixel p shows what the reference shows at p + offset(p).
    """

    burst: Burst
    camera_rgb: Floats
    fine_rgb: Floats | None = None
    exposures: tuple[float, ...]
    offsets_yx_px: tuple[Floats, ...]


def shoot(linear_srgb: Floats, settings: Shoot, rng: np.random.Generator, *, margin_px: int = 0) -> Simulation:
    """Simulate a burst.

    Args:
        linear_srgb: (H, W, 3), the scene. A white of 1 just saturates the reference frame.
        margin_px: The scene's border that the reference does not show, in sensor pixels. Beyond it, it is mirrored.
    """
    spec, handling, reference = settings.sensor, settings.handling, settings.reference
    optics, fineness = settings.optics, settings.fineness
    shape = linear_srgb.shape[0] // fineness - 2 * margin_px, linear_srgb.shape[1] // fineness - 2 * margin_px
    scene = cv2.transform(linear_srgb.astype(np.float32), np.linalg.inv(spec.colour.camera_to_srgb))
    on_scene = replace(handling, subject_px=fineness * handling.subject_px)
    subjects = [random_subject(scene, on_scene, rng) for _ in range(handling.subjects)]
    sensor = VirtualSensor(spec, shape, rng)
    stated = np.divide(settings.exposures, settings.exposures[reference])
    errors = {value: 1 + settings.shutter_error * rng.uniform(-1, 1) * (value != 1) for value in stated.tolist()}
    exposures = tuple(value * errors[value] for value in stated.tolist())
    pixels = np.indices(shape, np.float32)
    radius2 = ((pixels - np.reshape(shape, (2, 1, 1)) / 2) ** 2).sum(0) / (np.hypot(*shape) / 2) ** 2
    shading = (1 - optics.shading * radius2[..., None]).astype(np.float32).repeat(3, 2)
    camera = Camera(make="burstfuse", model="Virtual", colour=spec.colour)

    if not subjects:
        scene = focused(scene, optics, fineness)

    frames, offsets = [], []
    for index, exposure in enumerate(exposures):
        light = scene
        if subjects:
            light = scene.copy()
            for subject in subjects:
                subject.paint(light, index - reference)
            light = focused(light, optics, fineness)
        if index == reference:
            offsets.append(np.zeros((2, *shape), np.float32))
            drawn = _shown(light, fineness * margin_px, shading.repeat(fineness, 0).repeat(fineness, 1))
            truth = block_means(drawn, fineness)
            light = _shown(block_means(with_fringes(light, optics, fineness), fineness), margin_px, shading)
        else:
            if length_px := handling.blur_px * rng.random() * (exposure / max(exposures)) ** 0.7:
                light = cv2.filter2D(light, -1, random_shake(fineness * length_px, rng))
            offsets.append(random_viewpoint(shape, handling, rng))
            if handling.sway_px:
                offsets[-1] += swaying(shape, handling, rng)
            # Each of the scene's pixels gets the light that a sensor's pixel with its corner there would gather.
            gathered = cv2.blur(with_fringes(light, optics, fineness), (fineness, fineness), anchor=(0, 0))
            light = _seen_at(gathered, fineness * (pixels + offsets[-1] + margin_px)) * shading
        mishap = dict(settings.spoilt).get(index)
        counts = sensor.expose(spoil_light(light, mishap, rng) * np.float32(exposure), rng)
        frames.append(
            Frame(
                name=f"frame {index}",
                samples=spoil_file(counts, mishap, spec.white_dn, rng),
                cfa=sensor.cfa,
                black_dn=np.full(sensor.cfa.shape, spec.black_dn, np.float32),
                white_dn=spec.white_dn,
                camera=camera,
                stated_exposure=float(stated[index]),
                exposure_s=float(stated[index]) * _REFERENCE_S,
            )
        )
    return Simulation(
        burst=Burst(frames=tuple(frames), reference=reference),
        camera_rgb=np.ascontiguousarray(truth.transpose(2, 0, 1)),
        fine_rgb=np.ascontiguousarray(drawn.transpose(2, 0, 1)) if fineness > 1 else None,
        exposures=exposures,
        offsets_yx_px=tuple(offsets),
    )


def _shown(light: Floats, margin: int, shading: Floats) -> Floats:
    return np.maximum(light[margin:, margin:][: shading.shape[0], : shading.shape[1]], 0) * shading


def _seen_at(light: Floats, places_yx_px: Floats) -> Floats:
    seen = np.empty((*places_yx_px.shape[1:], 3), np.float32)

    def resample(top: int) -> None:
        y, x = places_yx_px[:, top : top + _BAND_ROWS]
        cv2.remap(light, x, y, cv2.INTER_LANCZOS4, seen[top : top + _BAND_ROWS], cv2.BORDER_REFLECT_101)

    parallel_map(resample, range(0, len(seen), _BAND_ROWS))
    return seen
