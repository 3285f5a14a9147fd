"""Calibration frames, crowds and night skies."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from conftest import HANDHELD, invoke, leaves, photograph, psnr

from burstfuse import InputError, Options, analyse, burst_from_arrays, fuse, read_burst
from burstfuse.analysis import steps
from burstfuse.calibrate.masters import Masters
from burstfuse.simulate import Shoot, shoot
from burstfuse.simulate.files import save_frames
from burstfuse.simulate.scenes import dead_leaves

SCENE = cv2.GaussianBlur(leaves()[..., 1], (0, 0), 1.2)
Y, X = np.indices(SCENE.shape)
GLOW = 0.03 * np.exp(-np.hypot(Y, X) / 60) + np.random.default_rng(9).gamma(1, 0.004, SCENE.shape)
SHADE = (1 - 0.4 * ((Y - 96) ** 2 + (X - 128) ** 2) / 160**2) * (1 - 0.2 * (np.hypot(Y - 60, X - 170) < 10))


def shot(signals, seconds=1.0, seed=0):
    rng = np.random.default_rng(seed)
    noisy = [np.minimum(rng.normal(it, np.sqrt(1e-4 * it + 1e-6)), 1) for it in signals]
    burst = burst_from_arrays(
        np.rint(np.array(noisy) * 15000 + 512).astype(np.uint16), cfa="RGGB", black=512, white=15512
    )
    return replace(burst, frames=tuple(replace(it, exposure_s=seconds) for it in burst.frames))


def green(burst, **options):
    return fuse(burst, reference=0, **options).camera_rgb[1]


def test_darks_and_flats_take_out_glow_pattern_shading_and_dust():
    lights = shot([0.2 * SCENE * SHADE + GLOW] * 4)
    masters = Masters(shot([GLOW] * 12, seed=1), shot([0.5 * SHADE] * 8, 0.01, seed=2))
    faultless = psnr(green(shot([0.2 * SCENE] * 4)), 0.2 * SCENE)
    assert psnr(green(masters.applied(lights)), 0.2 * SCENE) > faultless - 4 > psnr(green(lights), 0.2 * SCENE) + 10


def test_one_dark_pair_of_a_faultless_sensor_adds_little_noise():
    lights = shot([0.01 + 0 * SCENE])
    corrected = Masters(shot([0 * SCENE] * 2, seed=1), None).applied(lights)
    assert corrected.frames[0].samples.std() < 1.03 * lights.frames[0].samples.std()


def test_saturation_survives_the_correction():
    lights = shot([4 * SCENE * SHADE + GLOW])
    corrected = Masters(shot([GLOW] * 2), shot([0.5 * SHADE] * 2, 0.01)).applied(lights)
    is_full = lights.frames[0].samples == 15512
    assert is_full.any() and corrected.frames[0].samples[is_full] == pytest.approx(15512)


@pytest.mark.parametrize(
    ("darks", "flats", "cause"),
    [
        (shot([GLOW], 4), None, "taken at 1 s but .* at 4 s"),
        (shot([GLOW[:96]]), None, "is 256x96 but"),
        (shot([0.5 * SHADE]), None, "too bright for a dark"),
        (None, shot([GLOW]), "too dark for a flat"),
        (None, shot([2 * SHADE]), "clipped"),
        (None, shot([SCENE]), "shows a scene"),
    ],
)
def test_unsuitable_calibration_frames_are_refused(darks, flats, cause):
    with pytest.raises(InputError, match=cause):
        Masters(darks, flats).applied(shot([SCENE]))


def test_the_commands_take_darks_and_flats(tmp_path):
    for name, signal in {"card": 0.2 * SCENE * SHADE + GLOW, "card/dark": GLOW, "flat": 0.5 * SHADE + GLOW}.items():
        save_frames(shot([signal] * 3, seed=len(name)).frames, tmp_path / name)
    flags = "--dark", tmp_path / "card/dark", "--flat", tmp_path / "flat", "--fast"
    invoke("merge", tmp_path / "card", "-o", tmp_path / "a.dng", *flags)
    assert "1 merged" in invoke("batch", tmp_path / "card", "-o", tmp_path / "out", *flags)
    for path in (tmp_path / "a.dng", *(tmp_path / "out").glob("*.dng")):
        ours = green(read_burst(path), fast=True)
        assert psnr(ours * SCENE.mean() / ours.mean(), SCENE) > 35


def test_a_stack_of_darks_merges_but_a_capped_frame_is_still_dropped():
    frames = analyse(shot([0 * SCENE] * 8)).frames
    assert [(it.dropped, it.exposure) for it in frames] == [(None, 1)] * 8
    assert analyse(shot([SCENE, 0 * SCENE, 0 * SCENE])).used == [0]


def test_real_flats_come_out_flat(real):
    folder = real / "flats-and-darks"
    flats = sorted((folder / "ccd-flat").iterdir())
    burst = read_burst(flats[:6], cfa="mono", black=15, white=4095, dark=folder / "ccd-dark", flat=flats[6:])
    broad = cv2.blur(green(burst, denoise=0, fast=True), (16, 16))
    assert broad.std() < 0.0006 * broad.mean()


def crowd(count):
    return [np.where((abs(X - 20 - 27 * index) < 10) & (abs(Y - 90) < 30), 0.7, 0.4 * SCENE) for index in range(count)]


def test_passers_by_are_removed_even_from_the_reference():
    empty = psnr(green(shot([0.4 * SCENE] * 7)), 0.4 * SCENE)
    assert psnr(green(shot(crowd(7)), moving="remove"), 0.4 * SCENE) > empty - 2
    assert psnr(green(shot(crowd(7))), 0.4 * SCENE) < empty - 10


def test_two_frames_cannot_vote():
    image = fuse(shot(crowd(2)), reference=0, moving="remove")
    assert image.camera_rgb[1, 90, [20, 47]] == pytest.approx(crowd(1)[0][90, [20, 47]], rel=0.1)
    assert "takes 3 frames" in image.analysis.notes[-1]


def test_blur_is_an_even_average():
    assert psnr(green(shot(crowd(8)), moving="blur"), np.mean(crowd(8), 0)) > 40


@pytest.mark.parametrize("moving", ["blur", "remove"])
def test_a_hand_held_bracket_keeps_its_highlights_however_motion_is_shown(moving):
    burst = photograph(3 * leaves(), (1, 0.25, 4, 1, 0.25), HANDHELD).burst
    assert psnr(green(burst, moving=moving), np.maximum(green(burst), 0)) > 33


def test_options_that_contradict_the_motion_are_refused():
    burst = shot(crowd(2))
    with pytest.raises(InputError, match="no effect"):
        Options(moving="blur", deghost=2)
    with pytest.raises(InputError, match="analyse again"):
        fuse(burst, analysis=analyse(burst), moving="blur")


def night(turn, count=6):
    rng = np.random.default_rng(3)
    stars, peaks, pole = rng.uniform(0, 256, 90) + 1j * rng.uniform(0, 130, 90), rng.uniform(0.01, 0.08, 90), 400 - 500j
    places = (pole + (stars - pole) * np.exp(1j * turn * index) for index in range(count))
    skies = (0.02 + np.exp(-(abs((X + 1j * Y)[..., None] - it) ** 2) / 2.5) @ peaks for it in places)
    return [np.where(Y < 120, sky, 0.1 * SCENE) for sky in skies]


def test_stars_turn_above_still_ground_and_an_aircraft_goes(monkeypatch):
    views, sky, ground = night(0.004), np.s_[8:104, 24:-24], np.s_[128:]
    views[3] = views[3] + 0.1 * (abs(Y - 20 - 0.2 * X) < 1)
    image, still = fuse(shot(views), reference=0), green(shot(night(0)))
    for part in (sky, ground):
        assert psnr(image.camera_rgb[1][part], views[0][part]) > psnr(still[part], views[0][part]) - 1.5
    assert not (image.analysis.frames[0].flaws.defects[:, 0] < 120).any()
    monkeypatch.setattr(steps, "follow_sky", lambda *arguments: arguments[-1])
    assert psnr(image.camera_rgb[1][sky], views[0][sky]) > psnr(green(shot(views))[sky], views[0][sky]) + 0.5


@pytest.mark.parametrize("kind", ["still", "snow", "shaken"])
def test_points_that_do_not_turn_together_are_no_sky(kind, monkeypatch):
    views = night(0, 4)
    if kind == "snow":
        views = [np.where(Y < 120, np.roll(it, 70 * index, 1), it) for index, it in enumerate(views)]
    if kind == "shaken":
        views = [
            np.roll(it, shift, (0, 1)) for it, shift in zip(views, ((0, 0), (3, -5), (-4, 2), (1, 6)), strict=True)
        ]
    ours = green(shot(views), fast=True)
    monkeypatch.setattr(steps, "follow_sky", lambda *arguments: arguments[-1])
    assert np.array_equal(ours, green(shot(views), fast=True))


def test_a_textured_scene_is_not_searched_for_stars(monkeypatch):
    scene = dead_leaves(np.random.default_rng(0), (816, 1224))
    monkeypatch.setattr("burstfuse.analysis.sky.find_stars", lambda *arguments: pytest.fail("It looked for stars."))
    analysis = analyse(shoot(scene, Shoot(exposures=(1, 0.25, 4)), np.random.default_rng(1)).burst)
    assert len(analysis.used) == 3
