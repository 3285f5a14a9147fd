"""Faults that users of other mergers report: doubled edges, ghosts in the dark, glints and hot pixels."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from conftest import CLEAN, HANDHELD, NOISY, flat, leaves, one_frame_each, photograph, psnr

from burstfuse import InputError, fuse
from burstfuse.calibrate.noise import NoiseModel
from burstfuse.core.cfa import XTRANS_NAME
from burstfuse.simulate import Handling


def test_roll_shift_barrel_distortion_and_two_depths_leave_the_corners_sharp():
    far, near = leaves((512, 640), 1), leaves((512, 640), 2)
    y, x = np.mgrid[-192:192, -256:256].astype(np.float32)
    barrel = 1 + 0.03 * (x * x + y * y) / 320**2

    def seen(shift, turn):
        u, v = barrel * (x + turn * y) + 320, barrel * (y - turn * x) + 256
        layers = [cv2.remap(it, u + shift * depth, v, cv2.INTER_LANCZOS4) for it, depth in ((far, 1), (near, 1.15))]
        return np.where((v > 330)[..., None], layers[1], layers[0]).clip(0)

    burst, truth = one_frame_each(
        [seen(*move) for move in ((0, 0), (40, 0.017), (-30, -0.017), (15, 0.01))], noise=NOISY
    )
    merged, alone = (fuse(it).camera_rgb for it in (burst, replace(burst, frames=burst.frames[:1])))
    for rows in (np.s_[:96], np.s_[-96:]):
        for columns in (np.s_[:128], np.s_[-128:]):
            corner = np.s_[:, rows, columns]
            assert psnr(merged[corner], truth[corner]) > psnr(alone[corner], truth[corner]) + 0.5


@pytest.mark.parametrize("kind", ["stripes", "disc"])
def test_alignment_never_harms_frames_that_did_not_move(kind):
    scene = flat(0.2) * (1 + 0.5 * np.sin(np.arange(128, dtype=np.float32) / 2)[:, None])
    scene = scene if kind == "stripes" else cv2.circle(0 * scene, (64, 64), 30, (0.5, 0.5, 0.5), -1)
    simulation = photograph(scene, (1, 0.25, 4), noise=NOISY)
    aligned, unaligned = (psnr(fuse(simulation.burst, align=flag).camera_rgb, simulation.camera_rgb) for flag in (1, 0))
    assert aligned > unaligned - 0.15


def test_a_dim_moving_object_in_the_dark_leaves_neither_trail_nor_tiles():
    scenes = [cv2.circle(flat(0.004, (192, 384)), (40 + 40 * step, 96), 16, (0.016,) * 3, -1) for step in range(8)]
    burst, truth = one_frame_each(scenes, noise=NOISY)
    error = (fuse(burst).camera_rgb - truth).mean(0)
    assert abs(error[88:104, 32:48].mean()) < 0.15 * 0.012
    assert abs(error[88:104, 72:330].mean()) < 0.08 * 0.012
    by_phase = np.abs(error[:64]).reshape(64, -1, 16).mean((0, 1))
    assert by_phase.max() < 1.25 * by_phase.min()


def test_glints_in_other_frames_leave_no_specks():
    rng, scenes = np.random.default_rng(0), [flat(0.05) for _ in range(6)]
    for scene in scenes[1:]:
        for (y, x), size in zip(rng.integers(4, 120, (12, 2)), rng.integers(1, 4, 12), strict=True):
            scene[y : y + size, x : x + size] = 0.9
    burst, truth = one_frame_each(scenes, noise=CLEAN)
    assert np.abs(fuse(burst).camera_rgb - truth).max() < 0.005


@pytest.mark.parametrize("cfa", ["RGGB", XTRANS_NAME])
@pytest.mark.parametrize(("count", "handling"), [(1, Handling()), (4, Handling()), (4, HANDHELD)])
def test_hot_and_dead_pixels_go_and_stars_stay(cfa, count, handling):
    rng = np.random.default_rng(0)
    places = rng.permutation(np.mgrid[20:180:20, 20:240:20].reshape(2, -1).T)[:40] + rng.integers(0, 4, (40, 2))
    stars, defects, scene = places[:20].T, places[20:].T, flat(0, (192, 256))
    scene[*stars] = 1.5
    scene = 0.05 + cv2.GaussianBlur(scene, (0, 0), 0.6)
    burst = photograph(scene, (1,) * count, handling, cfa=cfa, noise=NoiseModel(shot=1e-4, read_variance=1e-7)).burst
    clean = fuse(burst).camera_rgb
    for frame in burst.frames:
        frame.samples[0, *defects] = [16383] * 8 + [5000] * 6 + [512] * 6
    result = fuse(burst).camera_rgb
    assert np.abs(result[:, *defects] - 0.05).max() < 0.006
    assert result[:, *stars] == pytest.approx(clean[:, *stars], rel=0.1)
    assert result[:, *stars].max(0).min() > 0.3


def test_the_controls():
    burst = photograph(flat(0.2), noise=NOISY).burst
    for fast in (True, False):
        grain = [fuse(burst, fast=fast, denoise=strength).camera_rgb.std() for strength in (0, 0.5, 1, 2)]
        assert grain[0] == pytest.approx(np.sqrt(NOISY.variance(0.2) / 3), rel=0.1)
        assert grain[0] > grain[1] > grain[2] > 0.95 * grain[3]
    passer_by, _ = one_frame_each([leaves(), cv2.circle(leaves(), (128, 96), 14, (0.8,) * 3, -1)])
    ghosts = [(fuse(passer_by, deghost=it).linear_srgb() - leaves())[92:100, 124:132].mean() for it in (0, 1)]
    assert ghosts[0] > 0.15 > 0.005 > abs(ghosts[1])
    assert not fuse(photograph(handling=HANDHELD).burst, align=False).analysis.frames[1].motion.flow_yx_px.any()
    with pytest.raises(InputError, match="from 0 to 2"):
        fuse(burst, denoise=float("nan"))
