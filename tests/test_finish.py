"""The look of a finished picture, on scenes that are handed straight to the renderer."""

from dataclasses import replace
from functools import cache

import cv2
import numpy as np
import pytest
from conftest import BRACKET, CLEAN, NOISY, flat, leaves, photograph, ramp, with_frames

from burstfuse import Finish, Grid, InputError, fuse, read_burst
from burstfuse.core.colour import decode_srgb

SMOOTH = {"sharpen": 0, "grain": 0}


@cache
def merged(noise=CLEAN):
    return fuse(photograph(flat(0.2, (64, 64)), (1,), noise=noise).burst, fast=True)


def holding(scene, noise=CLEAN):
    """Return a result that is exactly this linear sRGB scene."""
    image, shape = merged(noise), scene.shape[:2]
    planes = np.ascontiguousarray(scene.transpose(2, 0, 1), np.float32)
    return replace(image, camera_rgb=planes, grid=Grid(shape=shape, sensor_shape=shape))


def shown(scene, noise=CLEAN, **finish):
    image = holding(scene, noise)
    return image.display_srgb(image.tone_map(Finish(**finish))).astype(np.float32)


def hue_deg(display):
    return cv2.cvtColor(np.float32(display).reshape(1, -1, 3), cv2.COLOR_RGB2HSV)[0, :, 0]


@pytest.mark.parametrize("style", ["natural", "vivid", "soft"])
@pytest.mark.parametrize("stops", [0.5, 1, 2, 3, 5, 8])
def test_a_step_edge_gains_no_halo(style, stops):
    scene = flat(0.8 / 2**stops, (96, 384))
    scene[:, 192:] = 0.8
    row = shown(scene, style=style)[..., 1].mean(0)
    assert max(np.ptp(row[:192]), np.ptp(row[192:])) < 3


@pytest.mark.parametrize("style", ["natural", "vivid", "soft", "flat"])
@pytest.mark.parametrize("tone", [0, 1, 2])
def test_a_grey_ramp_stays_grey_and_rises(style, tone):
    assert np.ptp(shown(ramp(0.002, 4), style=style, tone=tone), axis=2).max() <= 1
    row = shown(ramp(0.002, 4), style=style, tone=tone, **SMOOTH)[48, :, 1]
    assert np.diff(row).min() >= 0
    assert np.ptp(row) > 100


def test_a_pale_scene_gets_a_black_and_a_white_and_fog_stays_fog():
    patches = np.random.default_rng(0).random((24, 32, 1)).repeat(8, 0).repeat(8, 1)
    grey = shown(flat(0.6, (192, 256)) * patches**2 + 0.01).mean(2)  # Under a veil of flare.
    assert np.percentile(grey, 0.1) <= 12 and np.percentile(grey, 99.9) > 240
    assert ((grey < 1) | (grey > 254)).mean() < 0.005
    assert shown(0.3 + 0.1 * leaves()).min() > 100


@pytest.mark.parametrize("colour", [(0.3, 0.5, 1), (1, 0.55, 0.4), (1, 0.3, 0.02), (0.1, 1, 0.3)])
def test_a_colour_keeps_its_hue_as_it_fades_to_white(colour):
    tones = holding(leaves()).tone_map(Finish(tone=0, **SMOOTH))
    row = holding(ramp(0.05, 60) * np.float32(colour)).display_srgb(tones)[48].astype(int)
    coloured = row[np.ptp(row, axis=1) > 25]
    assert np.abs(hue_deg(coloured) - hue_deg(np.power(colour, 1 / 2.2))).max() < 3
    assert row[-1].min() == 255
    assert -1 <= np.diff(row, axis=0).min() <= np.diff(row, axis=0).max() <= 4


def test_brightness_does_not_follow_the_reference():
    burst = photograph(0.5 * leaves(), BRACKET, noise=CLEAN).burst
    assert np.ptp([np.median(fuse(burst, reference=it, fast=True).display_srgb()) for it in range(3)]) <= 2


def test_night_stays_night():
    burst = photograph(0.3 * leaves(), (1,), noise=CLEAN).burst
    day, night = (fuse(with_frames(burst, exposure_s=it, iso=800), fast=True).display_srgb() for it in (1e-3, 8))
    assert 25 < np.median(night) < 0.6 * np.median(day)
    assert np.median(shown(0.01 * leaves())) < 0.6 * np.median(day)  # With no metadata to tell by.


def fine_detail(picture):
    return cv2.Laplacian(picture, -1).std()


def lit_unevenly():
    return leaves() * np.geomspace(0.3, 1, 256, dtype=np.float32)[:, None]


MEASURES = {
    "exposure_ev": np.mean,
    "tone": lambda picture: picture[:, :64].mean() - picture[:, -64:].mean(),
    "contrast": np.std,
    "saturation": lambda picture: np.ptp(picture, axis=2).mean(),
    "sharpen": fine_detail,
}


@pytest.mark.parametrize("style", ["natural", "vivid", "soft", "flat"])
@pytest.mark.parametrize("name", MEASURES)
def test_each_control_moves_the_picture_its_way(style, name):
    scene = cv2.GaussianBlur(lit_unevenly(), (0, 0), 0.8)
    least, usual, most = (MEASURES[name](shown(scene, style=style, **{name: value})) for value in (0, 1, 2))
    assert usual + 0.5 < most
    # In even light the flat style compresses nothing, so there is nothing to take away.
    assert least == usual if (style, name) == ("flat", "tone") else least + 0.5 < usual


def test_styles_run_from_flat_to_vivid():
    pictures = [shown(leaves(), style=style) for style in ("flat", "soft", "natural", "vivid")]
    assert np.diff([picture.std() for picture in pictures]).min() > 1
    assert np.ptp(shown(leaves(), saturation=0), axis=2).max() == 0


def test_sharpening_spares_noise_and_grain_follows_it():
    scene = leaves((128, 128))
    tones = holding(scene).tone_map(Finish(grain=0)), holding(scene).tone_map(Finish(**SMOOTH))
    speckled = flat(0.2) + np.random.default_rng(0).normal(0, 0.004, (128, 128, 1))

    def raised(noise):
        return np.divide(*(holding(speckled, noise).display_srgb(it).std() for it in tones))

    assert 0 <= raised(NOISY) - 1 < 0.5 * (raised(CLEAN) - 1)
    none, clean, noisy, more = (
        shown(flat(0.2), noise, grain=grain).std() for noise, grain in ((NOISY, 0), (CLEAN, 1), (NOISY, 1), (NOISY, 2))
    )
    assert none < 0.1 < clean < 1 < noisy < 0.6 * more


def test_a_region_and_each_strip_are_finished_as_within_the_whole():
    whole = holding(leaves())
    grid = replace(whole.grid, origin=(37, 51), shape=(100, 90))
    part, tones = replace(whole, camera_rgb=whole.camera_rgb[:, 37:137, 51:141], grid=grid), whole.tone_map()
    assert np.abs(part.display_srgb(tones)[3:-3, 3:-3] - shown(leaves())[40:134, 54:138]).max() <= 1


@pytest.mark.parametrize("level", [-0.001, 0, 1e-7, 1e4])
def test_an_empty_or_blown_picture_is_plain(level):
    picture = shown(flat(level, (33, 40)))
    assert picture.std() < 3
    assert picture.mean() < 10 if level < 1 else picture.mean() > 150


@pytest.mark.parametrize(
    "settings", [{"style": "x"}, {"bits": 12}, {"quality": 90.5}, {"quality": 101}, {"long_side": 0}, {"sharpen": 3}]
)
def test_a_bad_setting_is_refused_by_name(settings):
    with pytest.raises(InputError, match=f"^{next(iter(settings))}="):
        Finish(**settings)


def test_the_real_bracket_has_a_black_and_a_blue_sky(real):
    image = fuse(read_burst(real / "nikon-d5000-bracket"), preview=2)
    picture, sky = image.display_srgb(), np.s_[120:180, 1130:1190]
    assert np.percentile(cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY), 0.1) <= 12
    assert ((picture.min(2) == 0) | (picture.max(2) == 255)).mean() < 0.005
    assert hue_deg(decode_srgb(picture[sky] / 255).mean((0, 1))) == pytest.approx(
        hue_deg(image.linear_srgb()[sky].mean((0, 1))), abs=3
    )


def test_a_dark_frame_stays_black():
    assert shown(flat(-5e-5) + np.random.default_rng(0).normal(0, 3e-5, (128, 128, 1))).max() < 10
