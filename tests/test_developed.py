"""JPEGs and other developed pictures."""

import struct
import zlib

import cv2
import imagecodecs
import numpy as np
import pytest
import tifffile
from conftest import invoke, leaves, psnr
from PIL import Image

from burstfuse import InputError, analyse, burst_from_arrays, fuse, read_burst
from burstfuse.calibrate.bleeding import mend_bleeding
from burstfuse.calibrate.response import recover_curve, sketch
from burstfuse.core.colour import LINEAR_SRGB, SPACES, decode_srgb, encode_srgb
from burstfuse.core.tags import Code
from burstfuse.formats.write.icc import icc_profile
from burstfuse.runtime import spool

SMOOTH = cv2.GaussianBlur(leaves(), (0, 0), 1.5)
WIDE = SMOOTH * np.geomspace(0.02, 3, SMOOTH.shape[1], dtype=np.float32)[:, None]
BRACKET = (1, 0.25, 4)


def developed(light, contrast=0.5):
    shown = encode_srgb(light)
    return np.rint(255 * (shown + contrast * (shown**2 * (3 - 2 * shown) - shown))).astype(np.uint8)


def save(path, pixels, seconds=None, orientation=1, time=None, **options):
    exif = Image.Exif()
    exif[Code.Orientation] = orientation
    if seconds:
        exif.get_ifd(Code.ExifIFD)[Code.ExposureTime] = seconds
    if time:
        exif[Code.DateTime] = f"2026:06:01 {time}"
    path.parent.mkdir(exist_ok=True)
    Image.fromarray(pixels).save(path, exif=exif.tobytes(), quality=97, **options)
    return path


def bracket(folder, *, timed=True, time=None):
    for index, exposure in enumerate(BRACKET):
        pixels = developed(np.roll(WIDE, 3 * index, 0) * exposure)
        save(folder / f"{index}.jpg", pixels, timed and exposure / 100, time=time)
    return folder


def test_a_bracket_comes_out_linear_whatever_its_curve(tmp_path):
    image = fuse(read_burst(bracket(tmp_path)), reference=0)
    assert [it.exposure for it in image.analysis.frames] == pytest.approx(BRACKET, rel=0.05)
    ours = image.linear_srgb() / np.median(image.linear_srgb() / WIDE)
    assert psnr(ours, WIDE) > psnr(decode_srgb(developed(WIDE) / 255), WIDE) + 10


def test_a_bracket_needs_no_exif(tmp_path):
    image = fuse(read_burst(bracket(tmp_path, timed=False)), reference=0)
    _, short, long = (it.exposure for it in image.analysis.frames)
    assert len(image.analysis.used) == 3 and 3 < long < 7
    assert long * short == pytest.approx(1, rel=0.08)


def test_shadows_that_the_reference_crushed_come_from_longer_frames(tmp_path):
    for index, exposure in enumerate((1 / 16, 1 / 4, 1, 4)):
        save(tmp_path / f"{index}.jpg", developed(WIDE * exposure, 0.9), exposure / 100)
    ours = fuse(read_burst(tmp_path), reference=0).linear_srgb()
    ratios, is_black = ours / WIDE, developed(WIDE / 16, 0.9) < 2
    assert is_black.mean() > 0.1
    assert np.median(ratios[is_black]) == pytest.approx(np.median(ratios[~is_black]), rel=0.15)


def test_equal_exposures_keep_the_declared_curve_whatever_their_times():
    declared, pixels = decode_srgb(np.linspace(0, 1, 4096)), sketch(developed(WIDE), 2)
    assert recover_curve([pixels, pixels], [1, 4], declared)[0] is declared


def test_pictures_that_share_no_curve_get_a_note_and_one_that_rises():
    declared, dark = decode_srgb(np.linspace(0, 1, 4096)), developed(WIDE / 4)
    pictures = dark, developed(WIDE, -0.9), developed(WIDE * 4, 1)
    curve, notes = recover_curve([sketch(it, 3) for it in pictures], [1, 4, 16], declared)
    assert (np.diff(curve) >= 0).all() and "no one tone curve" in notes[0]


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "avif"])
def test_each_format_is_read_with_its_profile_and_orientation(tmp_path, suffix):
    pixels = developed(SMOOTH @ SPACES["p3"].from_srgb.T, 0)
    path = save(tmp_path / f"a.{suffix}".replace("tif", "png"), pixels, 0.01, 6, icc_profile=icc_profile(SPACES["p3"]))
    if suffix == "tif":
        turn = [(Code.Orientation, "H", 1, 6)]
        tifffile.imwrite(path := tmp_path / "a.tif", pixels, iccprofile=icc_profile(SPACES["p3"]), extratags=turn)
    burst = read_burst(path)
    assert burst.frames[0].exposure_s == (None if suffix == "tif" else pytest.approx(0.01))
    assert psnr(fuse(burst, fast=True).linear_srgb(), np.rot90(SMOOTH, -1)) > 38


def test_deep_grey_opaque_and_progressive_pictures_are_read(tmp_path):
    deep, plain = np.rint(encode_srgb(SMOOTH) * 65535).astype(np.uint16), developed(SMOOTH, 0)
    (tmp_path / "deep.png").write_bytes(imagecodecs.png_encode(deep))
    (tmp_path / "deep.avif").write_bytes(imagecodecs.avif_encode(deep >> 6, bitspersample=10, speed=10))
    tifffile.imwrite(tmp_path / "deep.tif", deep)
    tifffile.imwrite(tmp_path / "linear.tif", (SMOOTH * 65535).astype(np.uint16), iccprofile=icc_profile(LINEAR_SRGB))
    save(tmp_path / "opaque.png", np.dstack([plain, np.full(plain.shape[:2], 255, np.uint8)]))
    save(tmp_path / "progressive.jpg", plain, progressive=True)
    for path in tmp_path.iterdir():
        samples = read_burst(path).frames[0].samples.transpose(1, 2, 0)
        assert psnr(samples / 65535, SMOOTH) > (55 if "deep" in path.name else 40), path
    for name in ("grey.jpg", "grey.png"):
        grey = fuse(read_burst(save(tmp_path / name, plain[..., 1])), fast=True).linear_srgb()
        assert psnr(grey, SMOOTH[..., 1:2]) > 40


def test_what_cannot_be_merged_gets_one_line(tmp_path):
    plain = developed(SMOOTH)
    Image.fromarray(plain).convert("CMYK").save(tmp_path / "print.jpg")
    Image.fromarray(plain).convert("CMYK").save(tmp_path / "print.tif")
    save(tmp_path / "clear.png", np.dstack([plain, plain[..., 0]]))
    save(tmp_path / "profile.jpg", plain, icc_profile=icc_profile(SPACES["p3"])[:140])
    causes = {
        "print": "CMYK",
        "clear": "transparent",
        "profile": "colour profile",
        "cut": "truncated",
        "huge": "pixels",
    }
    for suffix in ("jpg", "png", "webp", "avif"):
        data = save(path := tmp_path / f"cut.{suffix}", plain).read_bytes()
        path.write_bytes(data[: len(data) // 2])
    data = (tmp_path / "cut.jpg").read_bytes()
    at = data.index(b"\xff\xc0") + 5
    (tmp_path / "huge.jpg").write_bytes(data[:at] + struct.pack(">HH", 60000, 60000) + data[at + 4 :])
    data = (tmp_path / "cut.png").read_bytes()
    header = b"IHDR" + struct.pack(">II", 60000, 60000) + data[24:29]
    (tmp_path / "huge.png").write_bytes(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:])
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match=f"{path.name} .*{causes[path.stem]}"):
            read_burst(path)


def test_a_picture_that_is_declared_linear_gets_a_note(tmp_path):
    assert "leave out cfa" in read_burst(save(tmp_path / "a.png", developed(SMOOTH)), cfa="RGB").notes[-1]
    tifffile.imwrite(tmp_path / "a.tif", (SMOOTH * 65535).astype(np.uint16), iccprofile=icc_profile(LINEAR_SRGB))
    assert not read_burst(tmp_path / "a.tif", cfa="RGB", white=65535).notes


@pytest.mark.parametrize("power", [1, 0.45])
def test_exposure_steps_show_that_frames_are_not_linear(power):
    frames = [np.minimum(SMOOTH * exposure, 1) ** power for exposure in BRACKET]
    notes = analyse(burst_from_arrays(frames, cfa="RGB", exposures=BRACKET)).notes
    assert any("not to be linear" in note for note in notes) == (power < 1)


def test_spooled_pictures_merge_alike(tmp_path, monkeypatch):
    in_memory = fuse(read_burst(bracket(tmp_path)), fast=True)
    monkeypatch.setattr(spool, "frame_budget_bytes", lambda: 0)
    assert np.array_equal(fuse(read_burst(tmp_path), fast=True).camera_rgb, in_memory.camera_rgb)


def test_colour_that_has_bled_from_a_lamp_is_taken_back():
    window = np.full((3, 32, 32), 0.001, np.float32) * np.float32([8, 0.5, 0.5])[:, None, None]
    window[..., :16] = 0.8
    mend_bleeding(mended := window.copy())
    assert mended[0, :, 16] == pytest.approx(mended[1, :, 16], rel=0.05)
    assert np.array_equal(mended[..., :16], window[..., :16]) and np.array_equal(mended[..., 20:], window[..., 20:])


def test_earlier_merges_beside_the_pictures_are_passed_over(tmp_path):
    bracket(tmp_path)
    for suffix in ("jpg", "png", "tif", "dng", "exr"):
        assert "3 of 3 frames" in invoke("merge", tmp_path, "-o", tmp_path / f"merged.{suffix}", "--fast")


def test_batch_merges_the_bursts_of_pictures_that_have_no_raw(card, tmp_path):
    for path in list(card.iterdir()):
        save(path.with_suffix(".jpg"), developed(SMOOTH), 0.01, time="09:00:00")
    bracket(card / "phone", time="11:00:00")
    save(card / "phone" / "lone.jpg", developed(SMOOTH), 0.01, time="12:00:00")
    assert "2 merged" in invoke("batch", card, "-o", tmp_path / "out", "--fast")
    assert (tmp_path / "out" / "phone" / "0_20260601-110000_x3.dng").exists()


@pytest.mark.parametrize("name", ["handheld", "people", "room"])
def test_real_brackets_keep_every_frame(real, name):
    image = fuse(read_burst(real / "jpeg-brackets" / name), fast=True)
    assert len(image.analysis.used) == len(image.analysis.frames) and image.usage.rejected.mean() < 0.25


def test_the_second_pass_refuses_pictures(tmp_path):
    cv2.imwrite(str(tmp_path / "a.jpg"), (255 * leaves()).astype(np.uint8))
    with pytest.raises(InputError, match=r"a\.jpg is a developed picture.*leave out best"):
        fuse(read_burst(tmp_path / "a.jpg"), scale=2)
