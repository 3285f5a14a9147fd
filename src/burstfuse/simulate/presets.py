"""Families of bursts: the challenge's, the range of real cameras, and those with their lenses and flaws."""

from dataclasses import replace

import numpy as np

from burstfuse.calibrate.noise import NoiseModel
from burstfuse.core.cfa import BAYER_NAMES, XTRANS_NAME
from burstfuse.core.colour import XYZ_TO_SRGB, CameraColour
from burstfuse.simulate.fields import log_uniform
from burstfuse.simulate.settings import Handling, Optics, SensorSpec, Shoot


def ntire(rng: np.random.Generator) -> Shoot:
    """Nine float GRBG frames at three exposures, with frame 0 as the reference.

    The organisers published neither their ratios nor their noise, so both are drawn from a plausible range.
    """
    step = rng.uniform(3, 4.5)
    noise = NoiseModel(shot=log_uniform(rng, 2e-4, 2e-3), read_variance=log_uniform(rng, 1e-3, 5e-3) ** 2)
    return Shoot(
        exposures=tuple(float(step ** (index // 3)) for index in range(9)),
        sensor=SensorSpec(cfa="GRBG", noise=noise, black_dn=0, white_dn=1),
        handling=Handling(shift_px=rng.uniform(4, 16), rotation_deg=rng.uniform(0.2, 0.8), blur_px=rng.uniform(1, 6)),
    )


def wide(rng: np.random.Generator) -> Shoot:
    """One to sixteen frames from any camera, at ISO 100 to 25600, on a tripod or in the hand."""
    exposures = _exposures(rng)
    # The shortest frame is the usual reference of a phone, and the middle one that of a photographer.
    order = np.argsort(exposures, kind="stable")
    near = [int(index) for index in order if exposures[index] <= 8.1 * min(exposures)]
    reference = int(rng.choice([near[0], near[len(near) // 2], rng.choice(near)], p=[0.55, 0.33, 0.12]))
    handling = Handling(subjects=int(rng.choice([0, 1, 2, 4])), subject_px=log_uniform(rng, 3, 20))
    if rng.random() < 0.88:
        handling = Handling(
            shift_px=log_uniform(rng, 2, 24),
            rotation_deg=log_uniform(rng, 0.1, 1.2),
            perspective_px=rng.uniform(0, 1.5),
            parallax_px=rng.uniform(0, 2),
            blur_px=log_uniform(rng, 0.8, 7),
            subjects=handling.subjects,
            subject_px=handling.subject_px,
        )
    optics = Optics(
        softness_px=rng.uniform(0.35, 1) * (rng.random() < 0.3), shading=rng.uniform(0, 0.5) * (rng.random() < 0.3)
    )
    return Shoot(
        exposures=exposures,
        reference=reference,
        shutter_error=0.06,
        sensor=_sensor(rng),
        optics=optics,
        handling=handling,
    )


def varied(rng: np.random.Generator) -> Shoot:
    """As `wide`, with the flaws of real sensors and with wind. Over half show a finer scene through a varied lens.

    A third are long, steady bursts in good light, which hold the most detail between their pixels.
    """
    shoot, is_steady = wide(rng), rng.random() < 0.33
    handling = replace(
        shoot.handling, subjects=shoot.handling.subjects * int(rng.random() < (0.2 if is_steady else 0.6))
    )
    if is_steady:
        shoot = replace(shoot, exposures=(1.0,) * int(rng.integers(5, 17)), reference=0, sensor=_sensor(rng, 800))
        handling = replace(handling, blur_px=min(handling.blur_px, log_uniform(rng, 0.3, 1.5)))
    elif rng.random() < 0.6:
        shoot = replace(shoot, sensor=_sensor(rng, 3200))
    if rng.random() < 0.12:
        handling = replace(handling, sway_px=log_uniform(rng, 0.4, 4), sway_share=rng.uniform(0.3, 1))
    shoot = replace(shoot, handling=handling, sensor=_flawed(shoot.sensor, rng))
    if rng.random() < (0.85 if is_steady else 0.35):
        return replace(shoot, fineness=2, optics=_lens(shoot.optics.shading, rng))
    return shoot


def detailed(rng: np.random.Generator) -> Shoot:
    """As `varied`, for training on small frames, which stand for parts of large ones and so have little parallax.

    A further three in ten are long bursts through a sharp lens, in which nothing but the camera moves.
    """
    shoot = varied(rng)
    if rng.random() > 0.3:
        return replace(shoot, handling=replace(shoot.handling, parallax_px=0.4 * shoot.handling.parallax_px))
    return Shoot(
        exposures=(1.0,) * int(rng.integers(7, 17)),
        sensor=_flawed(_sensor(rng, 800), rng),
        fineness=2,
        optics=Optics(softness_px=rng.uniform(0.15, 0.4)),
        handling=Handling(
            shift_px=log_uniform(rng, 2, 12),
            rotation_deg=log_uniform(rng, 0.1, 0.8),
            parallax_px=rng.uniform(0, 0.4),
            blur_px=log_uniform(rng, 0.3, 1.2),
        ),
    )


def random_colour(rng: np.random.Generator) -> CameraColour:
    """Return a camera whose filters overlap as real ones do, under light between tungsten and shade."""
    leaks = np.array([[0, 0.26, 0.05], [0.1, 0, 0.17], [0.03, 0.24, 0]]) * rng.uniform(0.6, 1.3, (3, 3))
    mixing = leaks + np.diag(1 - leaks.sum(1))
    daylight = np.array([rng.uniform(0.4, 0.62), 1, rng.uniform(0.55, 0.8)])
    warmth = rng.uniform(0.9, 1.1) if rng.random() < 0.7 else rng.uniform(1.1, 1.6)
    return CameraColour(
        xyz_to_camera=daylight[:, None] * mixing @ XYZ_TO_SRGB, neutral=daylight * [warmth, 1, 1 / warmth]
    )


def _exposures(rng: np.random.Generator) -> tuple[float, ...]:
    levels, repeats = [
        (1, 1),
        (1, int(rng.integers(2, 17))),
        (int(rng.choice([2, 3, 3, 3, 5, 7])), 1),
        (int(rng.choice([2, 3, 3, 3, 4])), int(rng.integers(2, 5))),
    ][rng.choice(4, p=[0.06, 0.26, 0.3, 0.38])]
    step_ev = min(float(rng.choice([1, 1.5, 2, 2, 2, 3])), 8 / levels)
    exposures = np.repeat(2 ** (step_ev * np.arange(levels)), repeats)
    return tuple((rng.permutation(exposures) if rng.random() < 0.3 else exposures).tolist())


def _lens(shading: float, rng: np.random.Generator) -> Optics:
    """Most lenses outresolve their sensor. The aberration is what a correction might leave."""
    return Optics(
        softness_px=rng.uniform(0.15, 0.35) if rng.random() < 0.7 else rng.uniform(0.35, 0.9),
        defocus_px=rng.uniform(0.2, 0.6) * (rng.random() < 0.2),
        low_pass_px=rng.uniform(0.6, 1) * (rng.random() < 0.2),
        aberration_px=rng.uniform(-0.4, 0.4) * (rng.random() < 0.2),
        shading=shading,
    )


def _flawed(sensor: SensorSpec, rng: np.random.Generator) -> SensorSpec:
    def sometimes(share: float) -> bool:
        return bool(rng.random() < share)

    read = sensor.noise.read_variance**0.5
    return replace(
        sensor,
        floor=rng.uniform(-1, 0.5) * read if sometimes(0.08) else None,
        black_error=rng.uniform(-0.3, 0.3) * read * sometimes(0.05),
        clip_spread=rng.uniform(0, 0.01) * sometimes(0.15),
        bad_clusters=int(sometimes(0.04)),
        bad_columns=int(sometimes(0.02)),
        green_imbalance=rng.uniform(-0.03, 0.03) * sometimes(0.2),
        autofocus_gain=rng.uniform(0, 0.04) * sometimes(0.04),
    )


def _sensor(rng: np.random.Generator, highest_iso: float = 25600) -> SensorSpec:
    iso = log_uniform(rng, 100, highest_iso)
    # One electron in signal units: the full well at ISO 100 holds from 12,000 (small pixels) to 50,000.
    shot = iso / 100 / log_uniform(rng, 12_000, 50_000)
    read_variance = (shot * log_uniform(rng, 1, 4)) ** 2 + log_uniform(rng, 6e-5, 6e-4) ** 2
    black_dn, white_dn = [(512, 16383), (2048, 16383), (256, 4095), (0, 4095)][rng.choice(4, p=[0.4, 0.3, 0.2, 0.1])]
    return SensorSpec(
        cfa=str(rng.choice([*BAYER_NAMES, XTRANS_NAME, "RGB"], p=[0.22] * 4 + [0.08, 0.04])),
        noise=NoiseModel(shot=shot, read_variance=read_variance),
        colour=random_colour(rng),
        black_dn=black_dn,
        white_dn=white_dn,
        clip=1.0 if rng.random() < 0.8 else rng.uniform(0.8, 1),
        bad_pixels=log_uniform(rng, 2e-6, 4e-5) * (rng.random() < 0.15),
        fixed_pattern=rng.uniform(0, 0.15) * (rng.random() < 0.2),
    )
