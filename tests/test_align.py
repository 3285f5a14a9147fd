from dataclasses import replace

import cv2
import numpy as np
import pytest
from conftest import HANDHELD, flat, leaves, photograph

from burstfuse import analyse
from burstfuse.calibrate.noise import NoiseModel
from burstfuse.simulate import Handling


def worst_error_px(simulation):
    """The largest mean error of any frame: going there by the estimate and back by the truth must end at the start."""
    height, width = simulation.camera_rgb.shape[1:]
    points = np.mgrid[height // 5 : -height // 5 + height : 8, width // 5 : -width // 5 + width : 8].reshape(2, -1).T
    errors = []
    for it, offset in zip(analyse(simulation.burst).frames, simulation.offsets_yx_px, strict=True):
        assert it.dropped is None
        flow = it.motion.at(points)
        y, x = np.rint(points + flow).astype(int).T
        errors.append(np.hypot(*(flow.T + offset[:, y, x])).mean())
    return max(errors)


@pytest.mark.parametrize("seed", range(3))
def test_large_shifts_turns_and_perspective_across_exposures(seed):
    handling = Handling(shift_px=38, rotation_deg=3, perspective_px=3)
    assert (
        worst_error_px(photograph(leaves((464, 592), seed), (1, 0.25, 3, 1), handling, seed=seed, margin_px=40)) < 0.15
    )


def test_parallax():
    assert worst_error_px(photograph(leaves((384, 512)), handling=Handling(shift_px=5, parallax_px=2))) < 0.3


def test_a_signal_to_noise_ratio_near_one():
    scene = 0.02 * leaves((384, 512))
    noise = NoiseModel(shot=float(scene.mean()) / 2, read_variance=float(scene.mean()) ** 2 / 2)
    assert worst_error_px(photograph(scene, (1,) * 4, HANDHELD, noise=noise)) < 0.6


def test_hot_pixels_in_the_dark_do_not_pass_for_a_tripod():
    noise = NoiseModel(shot=1e-3, read_variance=4e-6)
    assert worst_error_px(photograph(0.03 * leaves((384, 512)), (1,) * 4, HANDHELD, noise=noise, bad_pixels=1e-3)) < 0.6


def test_a_mostly_clipped_frame():
    simulation = photograph(leaves((384, 512)), (1, 4, 18), HANDHELD)
    assert analyse(simulation.burst).frames[2].clipped > 0.7
    assert worst_error_px(simulation) < 0.4


def test_sky_follows_the_land_below_it():
    scene = leaves((384, 512))
    scene[:290] = np.linspace(0.3, 0.4, 290)[:, None, None]
    assert worst_error_px(photograph(scene, (1, 1, 0.25), HANDHELD)) < 0.5


@pytest.mark.parametrize("kind", ["leaves", "flat", "stripes", "ramp", "disc"])
def test_a_tripod_gets_no_motion(kind):
    scene, x = flat(0.2, (192, 256)), np.arange(256, dtype=np.float32)[:, None]
    scene = {
        "leaves": leaves(),
        "flat": scene,
        "stripes": scene * (1 + 0.5 * np.sin(x / 3)),
        "ramp": scene * x / 200,
        "disc": cv2.circle(0 * scene, (128, 96), 40, (0.2, 0.2, 0.2), -1),
    }[kind]
    for it in analyse(photograph(scene, (1, 1, 0.25, 3)).burst).frames:
        assert not it.motion.flow_yx_px.any()


def test_frames_that_cannot_be_used_are_dropped_and_named():
    burst = photograph(handling=HANDHELD).burst
    first = burst.frames[0]
    strangers = (
        replace(photograph(leaves(seed=9)).burst.frames[0], name="other"),
        replace(first, name="white", samples=np.full_like(first.samples, 16383)),
        replace(photograph(flat(0, first.shape)).burst.frames[0], name="black"),
    )
    analysis = analyse(replace(burst, frames=strangers + burst.frames, reference=None))
    assert [it.frame.name for it in analysis.frames if it.dropped] == ["other", "white", "black"]
    assert [note.split()[0] for note in analysis.notes] == ["other", "white", "black"]
