"""Where a sensor saturates, and what is shown there."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from conftest import BRACKET, CLEAN, HANDHELD, NOISY, WARM, flat, leaves, one_frame_each, photograph, ramp

from burstfuse import analyse, fuse
from burstfuse.calibrate.noise import NoiseModel

both_paths = pytest.mark.parametrize("fast", [True, False], ids=["fast", "network"])
RNG = np.random.default_rng(0)
FULL_WELLS = {
    "by pixel": RNG.normal(0.9, 0.006, (96, 384)),
    "by column": RNG.normal(0.9, 0.015, 384),
    "by position": np.linspace(0.84, 0.98, 96)[:, None],
    "up to the stated white": np.linspace(0.9, 1.05, 96)[:, None],
}


def saturating(burst, level):
    frames = (replace(it, samples=np.minimum(it.samples, 512 + 15871 * level).astype("u2")) for it in burst.frames)
    return replace(burst, frames=tuple(frames))


@pytest.mark.parametrize("kind", FULL_WELLS)
@pytest.mark.parametrize("exposures", [BRACKET, (1, 0.25), (1, 1, 1), (1,)], ids=str)
def test_saturation_that_varies_leaves_grey_grey(kind, exposures):
    burst = photograph(ramp(0.02, 3), exposures, noise=NoiseModel(shot=5e-5, read_variance=4e-8), colour=WARM).burst
    result = fuse(saturating(burst, FULL_WELLS[kind])).linear_srgb().reshape(4, 24, 96, 4, 3).mean((1, 3))
    assert result / result[..., 1:2] == pytest.approx(1, abs=0.04)


def test_the_simulator_s_spread_saturation_is_found():
    burst = photograph(ramp(0.02, 3), BRACKET, HANDHELD, noise=CLEAN, clip=0.9, clip_spread=0.01).burst
    assert analyse(burst).frames[0].sensor.clip == pytest.approx(0.86, abs=0.03)


@pytest.mark.parametrize("exposures", [(1,), (1, 1, 1), (1, 0.25)], ids=str)
@pytest.mark.parametrize("copies", [1, 2])
def test_a_bright_plain_wall_is_not_taken_for_saturation(exposures, copies):
    scene = 0.7 * leaves()
    scene[:96] = 0.85
    burst = photograph(scene, exposures, colour=WARM).burst
    assert analyse(replace(burst, frames=burst.frames * copies)).frames[0].sensor.clip.tolist() == [1, 1, 1]


@both_paths
@pytest.mark.parametrize("colour", [(1, 1, 0.2), (0.15, 1, 1), (1, 0.35, 1), (0.35, 1, 0.3)])
@pytest.mark.parametrize("top", [0.85, 0.94, 1.5])
def test_a_measured_colour_is_never_changed(fast, colour, top):
    scene, camera_rgb = 0.3 * leaves((128, 128)), top * np.array(colour)
    scene[32:96, 32:96] = camera_rgb / WARM.neutral
    patch = fuse(photograph(scene, noise=NOISY, colour=WARM).burst, fast=fast).camera_rgb[:, 44:84, 44:84].mean((1, 2))
    assert patch[camera_rgb < 1] == pytest.approx(camera_rgb[camera_rgb < 1], abs=0.015)
    assert (patch[camera_rgb > 1] > 0.98).all()


@pytest.mark.parametrize("colour", [(0.45, 1, 0.25), (0.5, 0.8, 1), (1, 0.3, 0.05), (1, 1, 1)])
def test_a_clipped_colour_is_rebuilt_in_the_hue_around_it(colour):
    peak = 1.3 / (WARM.neutral * colour).max()
    simulation = photograph(ramp(0.3 * peak, peak) * np.float32(colour), noise=CLEAN, colour=WARM)
    result = fuse(simulation.burst).camera_rgb.mean(1)[:, 8:-8]
    assert result == pytest.approx(simulation.camera_rgb.mean(1)[:, 8:-8], rel=0.05)


@pytest.mark.parametrize("wall", [(1.5, 0.1, 0.1), (1.2, 0.8, 1.2), (0.3, 0.6, 1.2), (0.01, 0.01, 0.01)])
@pytest.mark.parametrize("softness_px", [0.6, 8])
def test_a_white_lamp_never_turns_magenta(wall, softness_px):
    lamp = cv2.GaussianBlur(cv2.circle(flat(0), (64, 64), 24, (1, 1, 1), -1), (0, 0), softness_px)
    for brightness in (1.2, 1.7, 6):
        scene = flat(wall) * (1 - lamp) + brightness * lamp
        red, green, blue = fuse(photograph(scene, noise=CLEAN, colour=WARM).burst).linear_srgb()[60:68, 60:68].T
        assert (green > 0.98 * np.minimum(red, blue)).all()
        assert green / np.maximum(red, blue) == pytest.approx(1, abs=0.15)


def test_a_clipped_reference_leaves_no_contour_where_the_middle_frame_fades():
    scene = ramp(4, 14) * np.float32([0.6, 1, 1.2])
    simulation = photograph(scene / 4, (1, 0.25, 1 / 16), noise=CLEAN, colour=WARM)
    assert fuse(simulation.burst).camera_rgb.mean(1) == pytest.approx(simulation.camera_rgb.mean(1), rel=0.01)


@pytest.mark.parametrize("sky", [4e-4, 0.03], ids=["black", "dusk"])
@pytest.mark.parametrize(("radius", "step"), [(40, (13, 0)), (70, (-9, 25)), (10, (8, 8)), (12, (40, 0))])
def test_a_moon_that_the_reference_clips_comes_out_once_and_whole(sky, radius, step):
    def view(index):
        centre = 192 + step[0] * index, 100 + step[1] * index
        scene = cv2.GaussianBlur(cv2.circle(flat(sky, (320, 384)), centre, radius, (3, 3, 3), -1), (0, 0), 0.7)
        if sky > 0.01:
            scene[250:] = 0.2 * leaves((70, 384))
        return scene

    burst, truth = one_frame_each([view(index) for index in range(3)], BRACKET, colour=WARM)
    wrong = np.abs(fuse(burst).camera_rgb - truth)[1] > 0.9
    assert wrong.sum() < 0.03 * np.pi * radius**2


@pytest.mark.parametrize("turns", range(4))
def test_a_light_on_the_edge_that_the_shorter_frame_does_not_show_is_not_sought_elsewhere(turns):
    scene = 0.4 * leaves((288, 288))
    for centre in ((150, 14), (110, 34)):  # The second is a decoy, which all frames show.
        cv2.circle(scene, centre, 7, (3, 3, 3), -1)
    cv2.circle(scene, (60, 200), 20, (0.6, 0.6, 0.6), -1)
    views = [np.rot90(scene[top : top + 256, 16:272], turns).copy() for top in (12, 26)]
    views[1][100:140, 100:140] = 0.5  # Something moves, so lights are looked at.
    flow = analyse(one_frame_each(views, (1, 0.25))[0], reference=0).frames[1].motion.flow_yx_px
    assert np.hypot(*(flow - np.median(flow, (1, 2), keepdims=True))).max() < 3
