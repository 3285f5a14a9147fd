from dataclasses import replace

import cv2
import numpy as np
import pytest
import tifffile
from conftest import (
    BRACKET,
    CLEAN,
    HANDHELD,
    NOISY,
    flat,
    invoke,
    leaves,
    one_frame_each,
    photograph,
    psnr,
    with_frames,
)

from burstfuse import InputError, analyse, fuse, pipeline, read_burst
from burstfuse.align.view import view_frame
from burstfuse.core.burst import Lens
from burstfuse.core.cfa import XTRANS_NAME
from burstfuse.core.tiles import Box
from burstfuse.merge.accumulator import merge_tile
from burstfuse.merge.running import Traits
from burstfuse.refine.estimate import Estimate
from burstfuse.refine.fit import fitted_changes
from burstfuse.refine.prediction import predicted_samples
from burstfuse.runtime import limits
from burstfuse.simulate import Handling, Optics, SensorSpec, Shoot, shoot


def finely(frames=10, handling=HANDHELD, shape=(96, 128), **sensor):
    settings = Shoot(
        exposures=(1,) * frames,
        fineness=2,
        optics=Optics(softness_px=0.25),
        handling=handling,
        sensor=SensorSpec(noise=CLEAN, **sensor),
    )
    scene = leaves((2 * shape[0] + 32, 2 * shape[1] + 32))
    return shoot(scene, settings, np.random.default_rng(0), margin_px=8)


def enlarged(planes):
    return np.stack([cv2.resize(it, None, fx=2, fy=2, interpolation=cv2.INTER_LANCZOS4) for it in planes])


def halved(planes):
    return np.stack([cv2.resize(it, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA) for it in planes])


@pytest.mark.parametrize("cfa", ["GBRG", XTRANS_NAME, "RGB"])
def test_shake_becomes_detail_at_both_sizes(cfa):
    shot = finely(cfa=cfa)
    plain = fuse(shot.burst)
    best, doubled = (fuse(shot.burst, analysis=plain.analysis, **it) for it in ({"best": True}, {"scale": 2}))
    assert psnr(best.camera_rgb, shot.camera_rgb) > psnr(plain.camera_rgb, shot.camera_rgb) + 1
    assert psnr(doubled.camera_rgb, shot.fine_rgb) > psnr(enlarged(plain.camera_rgb), shot.fine_rgb) + 1.5
    assert not any("enlargement" in note for note in doubled.analysis.notes)


@pytest.mark.parametrize(("frames", "cause"), [(1, "too few frames"), (5, "do not move")])
def test_without_shake_it_is_a_good_plain_enlargement_and_says_so(frames, cause):
    shot = finely(frames, Handling())
    doubled = fuse(shot.burst, scale=2)
    plain = fuse(shot.burst, analysis=doubled.analysis)
    assert psnr(doubled.camera_rgb, shot.fine_rgb) > psnr(enlarged(plain.camera_rgb), shot.fine_rgb)
    assert any(cause in note for note in doubled.analysis.notes)
    assert not any(cause in note for note in plain.analysis.notes)


def test_a_frames_own_shift_and_blur_are_found():
    scene = cv2.GaussianBlur(leaves((96, 128)), (0, 0), 0.7)
    burst, truth = one_frame_each(
        [scene, cv2.sepFilter2D(scene, -1, np.array([0.2, 0.6, 0.2]), np.ones(1))], noise=CLEAN
    )
    sources, box = analyse(burst, align=False).sources(burst), Box(0, 0, 96, 128)
    estimate = Estimate.of(merge_tile(sources, box), truth, np.float32(1e-3))
    wrong_flow = 0 * sources[1].motion.flow_yx_px + np.float32([0.3, -0.2])[:, None, None]
    samples = predicted_samples(view_frame(sources[1], wrong_flow, box), estimate)
    changes = fitted_changes(samples, estimate, Traits.of(sources[1]), np.ones_like(estimate.level), is_reference=False)
    assert np.median(changes, (1, 2)) == pytest.approx([0.3, -0.2, 0, 0.4, 0], abs=0.1)


def test_behind_a_lens_with_fringes_the_unmoved_samples_add_detail():
    scene = leaves((192, 256)).mean(2, keepdims=True).repeat(3, 2)
    settings = Shoot(
        exposures=(1,) * 6, optics=Optics(aberration_px=2), handling=HANDHELD, sensor=SensorSpec(noise=CLEAN)
    )
    shot = shoot(scene, settings, np.random.default_rng(0))
    plain = fuse(shot.burst)
    assert plain.analysis.frames[0].fringes is not None
    best = fuse(shot.burst, analysis=plain.analysis, best=True)
    assert psnr(best.camera_rgb, shot.camera_rgb) > psnr(plain.camera_rgb, shot.camera_rgb) + 0.5


def test_what_moves_does_not_come_back_as_a_ghost():
    scenes = [leaves((96, 128)) for _ in range(5)]
    for scene in scenes[1:]:
        scene[30:60, 40:80] = leaves((30, 40), seed=1)
    burst, truth = one_frame_each(scenes)
    plain, best = (
        psnr(fuse(burst, best=it).camera_rgb[:, 30:60, 40:80], truth[:, 30:60, 40:80]) for it in (False, True)
    )
    assert best > plain - 0.1


def test_flat_areas_get_no_new_pattern_and_keep_their_level_and_grain():
    burst = photograph(flat(0.1, (64, 96)), (1,) * 4, HANDHELD, noise=NOISY, green_imbalance=0.02).burst
    plain, doubled = fuse(burst).camera_rgb, fuse(burst, scale=2).camera_rgb
    assert doubled.mean((1, 2)) == pytest.approx(plain.mean((1, 2)), rel=0.005)
    first, second = (
        np.ptp(it.reshape(3, 32, n, 48, n).mean((1, 3)), (1, 2)).max() for it, n in ((plain, 2), (doubled, 4))
    )
    assert second < first + 0.002 * 0.1
    assert doubled.std() < 1.02 * plain.std()
    merged_noise = np.sqrt((NOISY.shot * 0.1 + NOISY.read_variance) / 4)
    assert fuse(burst, scale=2, denoise=0.3).camera_rgb.std() == pytest.approx(0.7 * merged_noise, rel=0.15)


def test_the_frames_outermost_cells_keep_the_first_result(monkeypatch):
    monkeypatch.setattr(pipeline, "TILE_PX", 64)
    burst = finely(4).burst
    first = fuse(burst)
    changed = ~np.isclose(fuse(burst, analysis=first.analysis, best=True).camera_rgb, first.camera_rgb, atol=1e-5).all(
        0
    )
    inside = changed[2:-2, 2:-2]
    assert changed.sum() == inside.sum()
    assert min(inside.mean(0).min(), inside.mean(1).min()) > 0.5


def test_tiles_and_regions_agree_with_the_whole(monkeypatch):
    burst = finely(4, shape=(130, 202)).burst
    burst = replace(burst, frames=tuple(replace(it, samples=it.samples[:, 1:, 1:].copy()) for it in burst.frames))
    whole = fuse(burst, scale=2)
    assert whole.camera_rgb.shape == (3, 258, 402)
    region = fuse(burst, analysis=whole.analysis, scale=2, region=(50, 70, 40, 60))
    assert psnr(region.camera_rgb, whole.camera_rgb[:, 100:180, 140:260].clip(0)) > 55
    monkeypatch.setattr(pipeline, "TILE_PX", 80)
    assert psnr(fuse(burst, analysis=whole.analysis, scale=2).camera_rgb, whole.camera_rgb.clip(0)) > 55


@pytest.mark.parametrize("monochrome", [False, True])
def test_crops_lens_corrections_and_highlights_follow_the_scale(monochrome):
    scene = cv2.GaussianBlur(leaves((96, 128)), (0, 0), 1.5)
    scene[30:60, 40:90] *= 30
    burst = photograph(scene, BRACKET, HANDHELD, noise=CLEAN).burst
    gains = np.linspace(1, 2, 12, dtype=np.float32).reshape(3, 2, 2)
    lens = Lens(gains=gains, warp=np.array([[0.98, 0.03, 0, 0, 0, 0, 0.5, 0.5]] * 3))
    camera = replace(burst.frames[0].camera, crop=(4, 6, 80, 110), orientation=6, lens=lens, monochrome=monochrome)
    best, doubled = (fuse(with_frames(burst, camera=camera), best=True, scale=it).linear_srgb() for it in (1, 2))
    assert doubled.shape == (220, 160, 3)
    assert psnr(halved(doubled.transpose(2, 0, 1)) / best.max(), best.transpose(2, 0, 1).clip(0) / best.max()) > 40


def test_the_commands_take_the_second_pass(card, scenes, tmp_path):
    invoke("merge", card, "-o", tmp_path / "large.tif", "--scale", 2)
    assert tifffile.imread(tmp_path / "large.tif").shape == (192, 256, 3)
    errors = []
    for index, flags in enumerate([(), ("--best",), ("--model", "best", "--ensemble")]):
        invoke("predict", scenes, "-o", tmp_path / str(index), *flags)
        result = tifffile.imread(tmp_path / str(index) / "Scene-000-out.tif")
        errors.append(np.mean((result / 255 - tifffile.imread(scenes / "Scene-000-gt.tif")) ** 2))
    assert errors[0] > errors[1] > errors[2]


@pytest.mark.parametrize("asked", [{"best": True}, {"scale": 2}])
def test_fast_is_refused_with_the_second_pass(card, asked):
    with pytest.raises(InputError, match="fast=True skips the networks"):
        fuse(read_burst(card), fast=True, **asked)


def test_a_second_network_is_refused_where_the_second_pass_is(card):
    with pytest.raises(InputError, match="The second pass cannot follow"):
        fuse(read_burst(card), model="best", moving="blur")


def test_an_oversized_result_is_refused_before_decoding(card, monkeypatch):
    with limits.planning_for(2), pytest.raises(InputError, match="244 megapixels with scale=2, and the limit is 200"):
        limits.check_memory("large.dng", 61_000_000)
    monkeypatch.setattr(limits, "memory_bytes", lambda: 600.5e6)
    burst = read_burst(card)
    with pytest.raises(InputError, match="with scale=2, which need"):
        fuse(burst, scale=2)
    with limits.planning_for(2), pytest.raises(InputError, match=r"frame-\d\.dng gives .* leave that out"):
        read_burst(card)
