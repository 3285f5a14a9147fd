from dataclasses import replace

import cv2
import numpy as np
import pytest
from conftest import CLEAN, HANDHELD, NOISY, flat, leaves, photograph, with_frames
from hypothesis import given
from hypothesis import strategies as st

from burstfuse import analyse, burst_from_arrays, fuse
from burstfuse.calibrate.noise import NoiseModel
from burstfuse.core.cfa import XTRANS_NAME
from burstfuse.simulate import Handling, Shoot, shoot


@pytest.mark.parametrize("tagged", [True, False])
@pytest.mark.parametrize("exposures", [(1, 0.25, 4), (1, 1, 4, 4, 16, 16), (1, 8, 1 / 8, 64)])
def test_exposure_ratios_are_within_one_percent(exposures, tagged):
    scene = leaves((256, 320)) ** 2 * np.geomspace(0.02, 1, 320, dtype=np.float32)[:, None]
    simulation = shoot(
        scene, Shoot(exposures=exposures, shutter_error=0.08, handling=HANDHELD), np.random.default_rng(1)
    )
    burst = simulation.burst if tagged else with_frames(simulation.burst, stated_exposure=None)
    assert [it.exposure for it in analyse(burst).frames] == pytest.approx(simulation.exposures, rel=0.01)


def test_wrong_exposure_tags_are_overruled():
    burst = with_frames(photograph(exposures=(1, 0.25)).burst, stated_exposure=1.0)
    assert analyse(burst).frames[1].exposure == pytest.approx(0.25, rel=0.01)


@given(st.floats(-4.3, -2.5), st.floats(1, 4), st.sampled_from(["RGGB", "GBRG", XTRANS_NAME, "RGB"]))
def test_noise_is_within_fifteen_percent(log_shot, read_electrons, cfa):
    noise = NoiseModel(shot=10**log_shot, read_variance=(10**log_shot * read_electrons) ** 2 + 1e-8)
    burst = photograph(leaves((256, 320)), (1, 0.25, 1), HANDHELD, noise=noise, cfa=cfa).burst
    levels = np.array([0.03, 0.1, 0.4])
    found = analyse(burst).frames[0].sensor.noise
    assert np.sqrt(found.variance(levels) / noise.variance(levels)) == pytest.approx(1, abs=0.15)


def test_texture_everywhere_is_not_taken_for_noise():
    scene = flat(0.3, (256, 256)) * np.random.default_rng(0).uniform(0.7, 1.3, (256, 256, 1)).astype(np.float32)
    found = analyse(photograph(scene, noise=CLEAN).burst).frames[0].sensor.noise
    assert np.sqrt(found.variance(0.3) / CLEAN.variance(0.3)) == pytest.approx(1, abs=0.15)


def test_motion_everywhere_is_not_taken_for_noise():
    burst = photograph(cv2.GaussianBlur(leaves(), (0, 0), 0.6), (1,) * 5, Handling(sway_px=3), noise=CLEAN).burst
    found = analyse(burst).frames[0].sensor.noise
    assert np.sqrt(found.variance(0.2) / CLEAN.variance(0.2)) == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("period", [1, 2], ids=["across colours", "within each colour"])
def test_noise_that_the_camera_has_smoothed_is_not_taken_for_motion(period):
    noise = np.random.default_rng(0).normal(0, 0.02, (4, 256, 320))
    for frame, y, x in np.ndindex(4, period, period):
        noise[frame, y::period, x::period] = cv2.GaussianBlur(noise[frame, y::period, x::period], (0, 0), 0.7)
    scene = cv2.GaussianBlur(leaves((256, 320))[..., 1], (0, 0), 1.5)
    image = fuse(burst_from_arrays(0.1 + 0.3 * scene + noise, cfa="RGGB"))
    assert image.analysis.frames[0].sensor.noise.variance(0.2) ** 0.5 == pytest.approx(noise.std(), rel=1.5)
    assert image.usage.shares == pytest.approx([0.25] * 4, abs=0.07)


def test_a_copied_frame_does_not_hide_the_noise():
    burst = photograph(noise=NOISY).burst
    found = analyse(replace(burst, frames=burst.frames[:1] * 2)).frames[0].sensor.noise
    assert np.sqrt(found.variance(0.2) / NOISY.variance(0.2)) == pytest.approx(1, abs=0.15)


def test_clipping_below_the_stated_white_is_found():
    assert analyse(photograph(exposures=(1, 4), clip=0.82).burst).frames[0].sensor.clip == pytest.approx(0.82, abs=0.01)


@pytest.mark.parametrize("scene", [0.7 * leaves(), flat(0.22), flat(0.6)])
def test_the_brightest_sample_is_not_taken_for_clipping(scene):
    assert analyse(photograph(scene).burst).frames[0].sensor.clip.tolist() == [1, 1, 1]


def test_the_middle_of_a_bracket_is_the_reference():
    burst = photograph(exposures=(4, 0.25, 1), handling=HANDHELD, reference=2).burst
    assert analyse(replace(burst, reference=None)).reference == 2


def test_the_sharpest_of_equal_frames_is_the_reference():
    burst = photograph(exposures=(1,) * 4, handling=Handling(shift_px=3, blur_px=9), reference=2, noise=NOISY).burst
    analysis = analyse(replace(burst, reference=None))
    assert analysis.reference == 2
    assert max(it.blur_px2 for it in analysis.frames) > 0.5
