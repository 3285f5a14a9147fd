"""Lateral chromatic aberration."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from conftest import CLEAN, HANDHELD, leaves, photograph, psnr, with_frames

from burstfuse import Camera, Lens, analyse, fuse, read_burst
from burstfuse.core.cfa import XTRANS_NAME

SHAPE = (384, 512)
GREY = cv2.GaussianBlur(leaves(SHAPE, 1)[..., 1], (0, 0), 0.7)
SCENE = GREY[..., None] * (0.6 + 0.4 * cv2.GaussianBlur(leaves(SHAPE, 2), (0, 0), 3))


def through_a_lens(red_px, blue_px):
    """Return the scene with red and blue drawn that much further out in the corners."""
    centre, planes = np.subtract(SHAPE[::-1], 1) / 2, []
    for plane, reach in zip(cv2.split(SCENE), (red_px, 0, blue_px), strict=True):
        zoom = cv2.getRotationMatrix2D(centre, 0, 1 + reach / np.hypot(*centre))
        planes.append(cv2.warpAffine(plane, zoom, SHAPE[::-1], None, cv2.INTER_LANCZOS4, cv2.BORDER_REFLECT))
    return np.dstack(planes)


def apart_px(camera_rgb, colour, corner):
    """Return how far a colour lies from green in a part of an image, by OpenCV's own registration."""
    green, other = (np.sqrt(camera_rgb[index][corner].clip(0)) for index in (1, colour))
    shift = cv2.findTransformECC(green, other, np.eye(2, 3, dtype=np.float32), cv2.MOTION_TRANSLATION)[1]
    return np.hypot(*shift[:, 2])


@pytest.mark.parametrize("fast", [True, False])
@pytest.mark.parametrize(("cfa", "count"), [("GRBG", 1), ("RGGB", 3), (XTRANS_NAME, 2), ("RGB", 1)])
def test_fringes_are_measured_and_taken_out(cfa, count, fast):
    burst = photograph(through_a_lens(2.5, -1), (1,) * count, cfa=cfa, noise=CLEAN).burst
    image, left = fuse(burst, fast=fast), fuse(burst, fast=fast, defringe=False)
    assert image.analysis.frames[0].fringes[::2, :2].sum(1) == pytest.approx([2.5, -1], abs=0.25)
    corner = np.s_[8:108, -108:-8]
    assert apart_px(image.camera_rgb, 0, corner) < 0.3 < 1.5 < apart_px(left.camera_rgb, 0, corner)
    for part in (np.s_[:], np.s_[:, :6], np.s_[-6:]):
        gain = psnr(image.linear_srgb()[part], SCENE[part]) - psnr(left.linear_srgb()[part], SCENE[part])
        assert gain > (4 if part == np.s_[:] else 0)


@pytest.mark.parametrize("scene", [SCENE, leaves(SHAPE)], ids=["grey detail", "vivid edges"])
def test_a_lens_without_fringes_is_left_alone(scene):
    assert analyse(photograph(scene, handling=HANDHELD).burst).frames[0].fringes is None


def test_a_shift_of_one_colour_in_one_place_is_the_scene_s():
    scene = SCENE.copy()
    scene[:96, :96, 0] = SCENE[2:98, 2:98, 0]
    assert analyse(photograph(scene, noise=CLEAN).burst).frames[0].fringes is None


@pytest.mark.parametrize(("red_zoom", "is_measured"), [(1.005, False), (1, True)])
def test_a_dng_s_own_correction_is_not_doubled(red_zoom, is_measured):
    warp = np.tile([1, 0.01, 0, 0, 0, 0, 0.5, 0.5], (3, 1))
    warp[0, 0] = red_zoom
    burst = with_frames(photograph(through_a_lens(1.6, 0), noise=CLEAN).burst, camera=Camera(lens=Lens(warp=warp)))
    assert (analyse(replace(burst, frames=burst.frames[:1])).frames[0].fringes is not None) == is_measured


def test_the_nikon_s_colours_agree_in_its_corners(real):
    camera_rgb = fuse(read_burst(real / "nikon-d5000-bracket")).camera_rgb
    for corner in (np.s_[20:320, -320:-20], np.s_[-420:-120, 20:320], np.s_[-520:-220, -320:-20]):
        assert max(apart_px(camera_rgb, colour, corner) for colour in (0, 2)) < 0.2


@pytest.mark.parametrize("vivid", [(0.02, 0.7, 0.5), (0.5, 0.7, 0.02)], ids=["cyan", "yellow"])
def test_correcting_leaves_a_vivid_colour_as_it_is(vivid):
    scene = through_a_lens(2.5, -1.5)
    scene[:80, :80] = vivid
    image = fuse(photograph(scene, (1,), noise=CLEAN).burst, fast=True)
    assert image.analysis.frames[0].fringes is not None
    assert image.linear_srgb()[16:64, 16:64].mean((0, 1)) == pytest.approx(vivid, rel=0.03)
