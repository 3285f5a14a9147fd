import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest
from conftest import CLEAN, HANDHELD, NOISY, flat, leaves, photograph, psnr, with_frames
from hypothesis import given
from hypothesis import strategies as st

from burstfuse import analyse, burst_from_arrays, fuse, pipeline
from burstfuse.core.burst import Camera
from burstfuse.core.cfa import BAYER_NAMES, XTRANS_NAME
from burstfuse.core.colour import CameraColour
from burstfuse.core.tiles import Box
from burstfuse.merge.accumulator import merge_tile
from burstfuse.simulate import Handling

both_paths = pytest.mark.parametrize("fast", [True, False], ids=["fast", "network"])
CAMERA = CameraColour(neutral=np.array([0.5, 1, 0.7]))


def quality(simulation, *, fast, frames=None):
    burst = replace(simulation.burst, frames=simulation.burst.frames[:frames])
    return psnr(fuse(burst, fast=fast).camera_rgb, simulation.camera_rgb)


@pytest.mark.parametrize("count", [4, 16])
def test_equal_frames_cut_noise_by_the_root_of_their_number(count):
    burst = photograph(flat(0.2), (1,) * count, noise=NOISY).burst
    tile = merge_tile(analyse(burst).sources(burst), Box(0, 0, 128, 128))
    samples = tile.sums.sum(0) / tile.weights.sum(0)
    assert samples.mean() == pytest.approx(0.2, rel=0.005)
    assert samples.std() == pytest.approx(np.sqrt(NOISY.variance(0.2) / count), rel=0.05)


@both_paths
def test_a_burst_beats_its_reference(fast):
    simulation = photograph(exposures=(1, 1, 1, 4, 4, 4), handling=HANDHELD, noise=NOISY)
    assert quality(simulation, fast=fast) > quality(simulation, fast=fast, frames=1) + 2


@pytest.mark.parametrize("noise", [CLEAN, NOISY], ids=["clean", "noisy"])
@pytest.mark.parametrize("exposures", [(1,), (1, 0.25, 4)])
def test_the_network_beats_fast_at_the_same_brightness(noise, exposures):
    simulation = photograph(exposures=exposures, handling=HANDHELD, noise=noise)
    network, fast = (fuse(simulation.burst, fast=fast).camera_rgb for fast in (False, True))
    assert psnr(network, simulation.camera_rgb) > psnr(fast, simulation.camera_rgb) + 1
    assert network.mean((1, 2)) == pytest.approx(fast.mean((1, 2)), rel=0.01)


@both_paths
@pytest.mark.parametrize("black_dn", [512, 0])
def test_deep_shadows_keep_their_level_and_colour(fast, black_dn):
    colour = [0.002, 0.004, 0.003]
    scene = flat(colour, (384, 384))
    scene[:, 256:] = np.geomspace(0.005, 0.3, 128)[:, None]
    shadows = fuse(photograph(scene, (1,) * 8, noise=NOISY, black_dn=black_dn).burst, fast=fast).camera_rgb[..., :240]
    # Left alone, noise cut off at black would lift the red by a third.
    assert shadows.mean((1, 2)) == pytest.approx(colour, rel=0.015 if black_dn else 0.05)


@both_paths
def test_all_layouts_give_about_the_same_quality(fast):
    scores = [
        quality(photograph(exposures=(1,) * 6, handling=HANDHELD, noise=NOISY, cfa=cfa), fast=fast)
        for cfa in (*BAYER_NAMES, XTRANS_NAME, "RGB")
    ]
    assert np.ptp(scores[:4]) < 1
    assert min(scores[4:]) > scores[0] - 1.5


@both_paths
def test_a_clipped_ramp_is_filled_without_steps(fast):
    ramp = np.geomspace(0.02, 3.5, 512, dtype=np.float32)
    burst = photograph(flat(1, (96, 512)) * ramp[:, None], (1, 0.25, 4), noise=CLEAN, colour=CAMERA, clip=0.9).burst
    ratio = fuse(burst, fast=fast).linear_srgb().mean(0) / ramp[:, None]
    assert ratio[4:-12] == pytest.approx(1, abs=0.01)


@both_paths
def test_what_every_frame_clips_is_neutral(fast):
    scene = cv2.circle(0.3 * leaves(), (128, 96), 30, (40, 40, 40), -1)
    image = fuse(photograph(scene, (1, 0.25, 4), HANDHELD, colour=CAMERA).burst, fast=fast)
    disc = image.linear_srgb()[78:114, 110:146]
    assert disc.min() > 3.8
    assert disc / disc[..., 1:2] == pytest.approx(1, abs=0.01)
    assert np.ptp(image.display_srgb()[78:114, 110:146], axis=2).max() <= 1


@both_paths
def test_a_moving_subject_leaves_no_ghost(fast):
    def frame(step):
        scene = cv2.rectangle(0.5 * leaves(), (40 + 35 * step, 60), (64 + 35 * step, 130), (0.6, 0.1, 0.1), -1)
        return photograph(scene, (1,), seed=step)

    shots = [frame(step) for step in range(5)]
    burst = replace(shots[0].burst, frames=tuple(shot.burst.frames[0] for shot in shots))
    error = fuse(burst, fast=fast).camera_rgb - shots[0].camera_rgb
    assert np.abs(cv2.blur(error[0], (9, 9)))[:, 72:].max() < 0.02


def test_a_moving_subject_is_followed_and_denoised():
    simulation = photograph(leaves((320, 384)), (1,) * 6, Handling(subjects=2, subject_px=6), noise=NOISY)
    assert any(it.motion.subject_mask is not None for it in analyse(simulation.burst).frames)
    assert quality(simulation, fast=True) > quality(simulation, fast=True, frames=1) + 2


@both_paths
def test_tiles_agree_with_the_whole(fast, monkeypatch):
    burst = photograph(leaves((256, 320)), (1, 0.25, 4), HANDHELD, noise=NOISY).burst
    whole = fuse(burst, fast=fast).camera_rgb
    monkeypatch.setattr(pipeline, "TILE_PX", 96)
    tiled = fuse(burst, fast=fast).camera_rgb
    # The least change to the network's input changes its rounding all around, but no more at a seam than elsewhere.
    assert psnr(tiled, np.maximum(whole, 0)) > (65 if fast else 56)
    assert np.abs(tiled - whole).max() < (0.01 if fast else 0.02)
    by_column = np.abs(tiled - whole).mean((0, 1))
    assert fast or by_column[[95, 96, 191, 192]].mean() < 1.5 * by_column[96:192].mean()


def test_white_balance_does_not_change_the_merge():
    burst = photograph(0.5 * leaves(), handling=HANDHELD).burst
    assert np.array_equal(fuse(burst).camera_rgb, fuse(with_frames(burst, camera=Camera(colour=CAMERA))).camera_rgb)


@given(
    st.integers(32, 75),
    st.integers(32, 75),
    st.integers(1, 3),
    st.sampled_from(["BGGR", XTRANS_NAME, "RGB"]),
    st.sampled_from([(0, 1), (4095, 4096), (0, 4096), (100, 104)]),
    st.booleans(),
)
def test_any_size_and_content_gives_a_finite_image_and_leaves_the_input(height, width, count, cfa, span, fast):
    arrays = np.random.default_rng(0).integers(*span, (count, *[3] * (cfa == "RGB"), height, width), np.uint16)
    before = arrays.copy()
    image = fuse(burst_from_arrays(arrays, cfa=cfa, white=4095), fast=fast)
    assert np.isfinite(image.camera_rgb).all()
    assert image.display_srgb().shape == (height, width, 3)
    assert np.array_equal(arrays, before)


@both_paths
@pytest.mark.parametrize("level", [0, 4095])
def test_a_blank_frame_with_a_few_wild_rows_gives_numbers(fast, level):
    arrays = np.full((1, 96, 128), level, np.uint16)
    arrays[:, :4] = np.random.default_rng(0).integers(0, 4096, 128)
    assert np.isfinite(fuse(burst_from_arrays(arrays, cfa="BGGR", black=15, white=4095), fast=fast).camera_rgb).all()


def test_fusing_never_imports_torch():
    code = "import sys, numpy, burstfuse as b; b.fuse(b.burst_from_arrays(numpy.ones((1, 32, 32)), cfa='RGGB'))"
    subprocess.run([sys.executable, "-c", f"{code}; assert 'torch' not in sys.modules"], check=True)
