"""What real sensors add is taken out, and what looks like it in a scene is left alone."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from conftest import BRACKET, CLEAN, HANDHELD, NOISY, WARM, flat, leaves, photograph, psnr, with_frames

from burstfuse import analyse, burst_from_arrays, fuse
from burstfuse.calibrate.noise import NoiseModel
from burstfuse.core.cfa import XTRANS_NAME
from burstfuse.simulate import Handling

DIM = NoiseModel(shot=2e-4, read_variance=6.4e-7)
SOFT = cv2.GaussianBlur(leaves((288, 384)), (0, 0), 0.8)
either_way = pytest.mark.parametrize("handling", [Handling(), HANDHELD], ids=["tripod", "hand-held"])


def worst_error(simulation):
    return np.abs(fuse(simulation.burst).camera_rgb / simulation.camera_rgb - 1).max()


def transposed(burst):
    frames = (replace(it, samples=it.samples.transpose(0, 2, 1).copy()) for it in burst.frames)
    return replace(burst, frames=tuple(frames))


def test_any_number_of_hot_pixels_goes():
    simulation = photograph(flat(0.02, (1000, 1500)), bad_pixels=0.02, noise=DIM)
    assert len(analyse(simulation.burst).frames[0].flaws.defects) > 25_000
    assert np.mean(fuse(simulation.burst, fast=True).camera_rgb.max(0) > 0.1) < 2e-4


@pytest.mark.parametrize("cfa", ["RGGB", XTRANS_NAME])
@pytest.mark.parametrize("exposures", [(1,), (1, 0.25, 2)])
@pytest.mark.parametrize("flaw", [{"bad_clusters": 12}, {"bad_columns": 3}], ids=str)
def test_dead_clusters_and_columns_go(cfa, exposures, flaw):
    assert worst_error(photograph(0.2 + 0.1 * SOFT, exposures, noise=CLEAN, cfa=cfa, **flaw)) < 0.2


def test_dead_rows_go():
    simulation = photograph(0.2 + 0.1 * SOFT, noise=CLEAN, bad_columns=3)
    assert np.abs(fuse(transposed(simulation.burst)).camera_rgb.transpose(0, 2, 1) - simulation.camera_rgb).max() < 0.04


@either_way
def test_stuck_clusters_and_columns_go(handling):
    simulation = photograph(0.1 + 0.1 * SOFT, (1,) * 4, handling, noise=CLEAN)
    for frame in simulation.burst.frames:
        frame.samples[0, 50:52, 60:62] = frame.samples[0, 100, 200:202] = frame.samples[0, :, 301] = 16383
    assert worst_error(simulation) < 0.25


def test_dead_pixels_in_shadow_go():
    simulation = photograph(flat(0.012), (1,) * 8, noise=NoiseModel(shot=3e-4, read_variance=1e-6))
    for frame in simulation.burst.frames:
        frame.samples[0, 10::23, 10::23] = 512
    assert worst_error(simulation) < 0.2


def test_pixels_that_the_file_lists_go_however_slight_they_are():
    simulation = photograph(flat(0.2), noise=CLEAN)
    for frame in simulation.burst.frames:
        frame.samples[0, 40:42, 60] += 400
    assert worst_error(simulation) > 0.05
    listed = with_frames(simulation.burst, listed_defects=np.array([[40, 60], [41, 60]]))
    assert worst_error(replace(simulation, burst=listed)) < 0.02


@pytest.mark.parametrize("cfa", ["RGGB", "GRBG"])
@pytest.mark.parametrize("exposures", [(1,), BRACKET])
def test_unequal_greens_leave_no_grid(cfa, exposures):
    scene = 0.5 * SOFT
    scene[20:100, 20:120] = 0.4, 0.15, 0.1
    green = fuse(photograph(scene, exposures, noise=CLEAN, cfa=cfa, green_imbalance=-0.04).burst).camera_rgb[1]
    assert np.ptp(green[30:90, 30:110].reshape(30, 2, 40, 2).mean((0, 2))) < 0.003 * 0.15


@pytest.mark.parametrize("gain", [0.06, -0.08])
@pytest.mark.parametrize("turned", [False, True], ids=["rows", "columns"])
def test_autofocus_lines_go(gain, turned):
    simulation = photograph(0.1 + 0.2 * SOFT, (1,) * 4, noise=CLEAN, autofocus_gain=gain)
    merged = fuse(transposed(simulation.burst) if turned else simulation.burst).camera_rgb[1]
    ratio = (merged.T if turned else merged) / simulation.camera_rgb[1]
    assert ratio[5::12, ::2].mean() == pytest.approx(1, abs=0.007)


@either_way
def test_row_and_column_offsets_go(handling):
    def stripes(fixed_pattern):
        simulation = photograph(0.02 * SOFT, (1,) * 8, handling, noise=NOISY)
        rows, columns = np.random.default_rng(0).normal(0, fixed_pattern * 50, (2, 384))
        frames = [it.samples[0] + rows[:288, None] + columns for it in simulation.burst.frames]
        burst = burst_from_arrays(frames, cfa="RGGB", black=512, white=16383)
        error = (fuse(burst, reference=0, fast=True).camera_rgb - simulation.camera_rgb)[1] * 15871 / 50
        return np.array([error.mean(axis).std() for axis in (0, 1)])

    assert (stripes(0.5) < stripes(0) + 0.15).all()


def fence(period, width, shade):
    return np.where(np.arange(384) % period < width, shade, 1) * np.ones((288, 1))


def bricks(height):
    y, x = np.indices((288, 384))
    return np.where((y % height < 1) | ((x + y // height % 2 * 12) % 24 < 1), 1.3, 1)


@pytest.mark.parametrize("level", [0.02, 0.4])
@pytest.mark.parametrize(
    "pattern",
    [fence(12, 1, 0.9), fence(7, 2, 0.1), fence(40, 1, 0.05), fence(5, 2, 0.93), bricks(12), bricks(7)],
    ids=["wires", "railings", "cables", "slats", "bricks", "small bricks"],
)
def test_stripes_in_a_scene_are_left_alone(pattern, level):
    scene = flat([level, 0.8 * level, 0.6 * level], (288, 384)) * cv2.GaussianBlur(pattern, (0, 0), 0.5)[..., None]
    flaws = analyse(photograph(scene, (1,) * 6, noise=DIM, colour=WARM).burst).frames[0].flaws
    assert (flaws.patterns, len(flaws.defects)) == ([], 0)


@pytest.mark.parametrize("floor_dn", [0, -1, -3, -8])
def test_noise_cut_near_black_leaves_shadows_true(floor_dn):
    scene = 1.2e-3 + 4e-3 * SOFT**2
    simulation = photograph(scene, (1,) * 12, HANDHELD, noise=DIM, colour=WARM, floor=floor_dn / 15871)
    for frame in simulation.burst.frames:
        frame.samples[0, ::97, ::89] = 0
    assert fuse(simulation.burst).camera_rgb.mean((1, 2)) == pytest.approx(simulation.camera_rgb.mean((1, 2)), rel=0.03)


def test_input_clipped_at_black_gives_no_negative_light():
    burst = photograph(SOFT * (np.arange(384) > 100)[:, None], noise=NOISY, black_dn=0).burst
    assert fuse(burst).camera_rgb.min() == 0


@pytest.mark.parametrize("error_dn", [-4, 0, 3, 20])
def test_a_bracket_shows_the_true_black_level(error_dn):
    scene = SOFT * np.geomspace(0.003, 0.3, 384, dtype=np.float32)[:, None]
    simulation = photograph(scene, (1, 1, 4, 16), HANDHELD, noise=DIM, black_error=error_dn / 15871)
    frames = analyse(simulation.burst).frames
    assert frames[0].sensor.black_error * 15871 == pytest.approx(error_dn, abs=0.8 if error_dn else 0)
    assert [it.exposure for it in frames] == pytest.approx(simulation.exposures, rel=0.01)


@pytest.mark.parametrize("fast", [True, False])
def test_monochrome_frames_get_no_grid(fast):
    frames = np.random.default_rng(0).normal(0.3, 0.02, (4, 256, 256))
    rest = fuse(burst_from_arrays(frames, cfa="mono"), fast=fast).camera_rgb[1] - 0.3
    # A grid that comes and goes puts energy at and around the pattern's own frequencies.
    power = cv2.blur(np.tile(np.abs(np.fft.fft2(rest)) ** 2, (2, 2)), (9, 9))
    assert max(power[128, 256], power[256, 128], power[128, 128]) < 0.01 * rest.size * 0.02**2 / 4
    assert rest.min() > -0.02


def test_a_flawless_sensor_is_not_corrected():
    simulation = photograph(SOFT, BRACKET, HANDHELD, noise=DIM)
    frame = analyse(simulation.burst).frames[0]
    assert not frame.flaws.patterns and not frame.sensor.black_error.any() and len(frame.flaws.defects) < 3
    assert psnr(fuse(simulation.burst).camera_rgb, simulation.camera_rgb) > 45
