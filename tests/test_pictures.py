"""Finished files, as independent readers see them."""

import io
import subprocess

import cv2
import imagecodecs
import numpy as np
import pytest
import tifffile
from conftest import CLEAN, flat, invoke, leaves, needs, photograph
from PIL import Image
from test_finish import holding

from burstfuse import Finish, InputError, fuse
from burstfuse.core.colour import decode_srgb

# Each space's linear values for sRGB's pure red, as its standard gives them.
SRGB_RED = {"srgb": (1, 0, 0), "p3": (0.8225, 0.0332, 0.0171), "rec2020": (0.6274, 0.0691, 0.0164)}


def encoded(image, kind, **finish):
    image.save(file := io.BytesIO(), Finish(**finish), format=kind)
    return file.getvalue()


def opened(data):
    """Return a file's values from 0 to 1, its profile and its EXIF colour space."""
    with Image.open(io.BytesIO(data)) as file:
        profile, space = file.info["icc_profile"], file.getexif().get_ifd(34665)[40961]
    pixels = imagecodecs.imread(data)
    return (pixels / np.iinfo(pixels.dtype).max).astype(np.float32), profile, space


def in_srgb(values, profile):
    return imagecodecs.cms_transform(values, profile, imagecodecs.cms_profile("srgb"), colorspace="rgb", intent=1)


@pytest.fixture(scope="module")
def image():
    return holding(leaves((150, 203)))


@pytest.mark.parametrize("gamut", SRGB_RED)
@pytest.mark.parametrize(("kind", "bits"), [("jpg", None), ("png", None), ("png", 16), ("tif", 8), ("tif", 16)])
def test_every_depth_and_gamut_shows_the_same_picture(image, kind, bits, gamut):
    values, profile, space = opened(encoded(image, kind, bits=bits, gamut=gamut))
    assert np.abs(255 * in_srgb(values, profile) - image.display_srgb()).mean() < (3.5 if kind == "jpg" else 0.7)
    assert (len(np.unique(values)) > 10_000) == (bits == 16)
    assert space == (1 if gamut == "srgb" else 65535)
    red = np.float32(SRGB_RED[gamut]) * 0.5 + 0.1
    display = np.float32(1.055 * red ** (1 / 2.4) - 0.055).reshape(1, 1, 3)
    assert decode_srgb(in_srgb(display, profile)).ravel() == pytest.approx([0.6, 0.1, 0.1], abs=0.002)


def test_a_wide_gamut_keeps_a_colour_that_srgb_lacks():
    scene = leaves()
    scene[:40, :40] = -0.05, 0.4, 0.1
    narrow, wide = (opened(encoded(holding(scene), "png", gamut=it))[0][20, 20] for it in ("srgb", "rec2020"))
    clipped = np.dot([0.6274, 0.3293, 0.0433], decode_srgb(narrow))
    assert 0 < decode_srgb(wide)[0] < 0.85 * clipped


def test_a_jpegs_bands_join_into_what_one_pass_gives(image):
    Image.fromarray(image.display_srgb()).save(whole := io.BytesIO(), "JPEG", quality=80, subsampling=0)
    assert np.array_equal(Image.open(io.BytesIO(encoded(image, "jpg", quality=80))), Image.open(whole))
    assert len(encoded(image, "jpg", quality=80)) < len(encoded(image, "jpg")) < len(encoded(image, "jpg", quality=99))


def test_a_plain_tiff_stays_linear_and_long_side_only_reduces(image):
    assert np.array_equal(tifffile.imread(io.BytesIO(encoded(image, "tif", sharpen=2))), image.linear_srgb())
    for kind in ("jpg", "png", "tif"):
        shapes = [imagecodecs.imread(encoded(image, kind, long_side=side)).shape[:2] for side in (100, 500)]
        assert shapes == [(74, 100), (150, 203)]


@pytest.mark.parametrize(
    ("flags", "line"),
    [
        ("a.tif --style vivid", "--style has no effect on a linear .tif file; add --bits 16"),
        ("a.jpg --bits 16", "--bits has no effect on a .jpg"),
        ("a.png --bits 12", "--bits 12 is not known"),
        ("a.png --quality 80", "--quality has no effect"),
        ("a.exr --gamut p3", "--gamut has no effect"),
        ("a.dng --long-side 100", "--long-side has no effect"),
    ],
)
def test_a_control_that_cannot_apply_is_refused(card, tmp_path, flags, line):
    name, *rest = flags.split()
    with pytest.raises(InputError, match=line):
        invoke("merge", card, "-o", tmp_path / name, *rest)


@needs("exiftool")
@pytest.mark.parametrize(("name", "bits"), [("a.jpg", None), ("a.png", 16), ("a.tif", 16)])
def test_exiftool_finds_a_finished_file_valid(image, tmp_path, name, bits):
    image.save(tmp_path / name, Finish(bits=bits, gamut="p3"))
    tags = ["-validate", "-ProfileDescription", "-Model"]
    shown = subprocess.check_output(["exiftool", "-s3", *tags, tmp_path / name], text=True)
    assert shown.splitlines() == ["OK", "Display P3", "Virtual"]


@pytest.fixture(scope="module")
def lamp():
    return fuse(photograph(cv2.circle(0.3 * leaves(), (128, 96), 20, (3, 3, 3), -1), (1, 0.25), noise=CLEAN).burst)


@pytest.mark.parametrize("gamut", ["srgb", "p3"])
def test_ultra_hdr_is_our_jpeg_and_a_map_that_its_index_finds(lamp, gamut):
    data = encoded(lamp, "jpg", ultrahdr=True, gamut=gamut)
    assert np.array_equal(Image.open(io.BytesIO(data)), Image.open(io.BytesIO(encoded(lamp, "jpg", gamut=gamut))))
    with Image.open(io.BytesIO(data)) as file:
        (base, gain_map), counted_from = file._getmp()[0xB002], file.info["mpoffset"]
    assert base["Size"] == counted_from + gain_map["DataOffset"] == len(data) - gain_map["Size"]
    assert data[base["Size"] - 2 : base["Size"] + 2] == b"\xff\xd9\xff\xd8"
    assert f'Item:Length="{gain_map["Size"]}"'.encode() in data


def test_either_description_of_the_gain_map_decodes_alike(lamp):
    data, iso = encoded(lamp, "jpg", ultrahdr=True), b"urn:iso:std:iso:ts:21496:-1"
    by_xmp, by_iso = (
        imagecodecs.ultrahdr_decode(data.replace(name, bytes(len(name))))[..., :3].astype(np.float32)
        for name in (iso, b"http://ns.adobe.com/xap/1.0/")
    )
    assert by_xmp == pytest.approx(by_iso, rel=0.01)
    plain = decode_srgb(lamp.display_srgb() / 255)
    assert by_iso[96, 128].min() > 2
    assert np.median(by_iso / (plain + 1e-4)) == pytest.approx(1, abs=0.1)


def test_ultra_hdr_may_be_wider_than_8192_pixels():
    data = encoded(holding(flat(0.2, (32, 9000))), "jpg", ultrahdr=True)
    gain_map = data[data.rindex(b"\xff\xd8\xff") :]
    assert [Image.open(io.BytesIO(it)).size for it in (data, gain_map)] == [(9000, 32), (4500, 16)]
