import os
import subprocess

import cv2
import imagecodecs
import numpy as np
import OpenEXR
import pytest
import rawpy
import tifffile
from conftest import CLEAN, flat, leaves, needs, photograph, stored_radiance, with_frames
from dngs import stored_tags
from PIL import Image

from burstfuse import Finish, InputError, OutputError, fuse, read_burst
from burstfuse.core.burst import Camera
from burstfuse.core.cfa import parse_cfa, tile_pattern
from burstfuse.core.tags import Code
from burstfuse.formats.write.target import atomically
from burstfuse.simulate.files import save_frames
from burstfuse.simulate.presets import random_colour

COLOUR = random_colour(np.random.default_rng(0))


@pytest.fixture
def portrait(tmp_path):
    """A cropped, turned bracket, read from files and merged."""
    burst = photograph(leaves((160, 224)), (1, 0.25, 4), noise=CLEAN, colour=COLOUR).burst
    camera = Camera(make="Maker", model="Model", colour=COLOUR, crop=(8, 12, 140, 200), orientation=6)
    save_frames(with_frames(burst, camera=camera).frames, tmp_path / "card")
    return fuse(read_burst(tmp_path / "card"), reference=0)


def test_linear_files_hold_the_scene_upright_and_cropped(portrait, tmp_path):
    portrait.save(tmp_path / "a.exr")
    portrait.save(tmp_path / "a.TIFF")
    with OpenEXR.File(str(tmp_path / "a.exr")) as file:
        exr = file.channels()["RGB"].pixels.astype(np.float32)
    assert exr == pytest.approx(tifffile.imread(tmp_path / "a.TIFF"), rel=1e-3, abs=1e-6)
    assert np.abs(exr - np.rot90(leaves((160, 224))[8:148, 12:212], -1)).mean() < 0.01


@pytest.mark.parametrize("name", ["a.jpg", "a.png"])
def test_display_files(portrait, tmp_path, name):
    portrait.save(tmp_path / name)
    assert np.abs(cv2.imread(str(tmp_path / name))[..., ::-1] - portrait.display_srgb().astype(int)).mean() < 3


@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientations_agree_with_libraw(tmp_path, orientation):
    burst = photograph(leaves((64, 96)), (1,), noise=CLEAN).burst
    save_frames(with_frames(burst, camera=Camera(orientation=orientation)).frames, tmp_path)
    with rawpy.imread(str(tmp_path / "frame-0.dng")) as raw:
        theirs = raw.postprocess(gamma=(1, 1), no_auto_bright=True, output_bps=16, use_camera_wb=True)
    ours = fuse(read_burst(tmp_path)).linear_srgb()
    assert np.corrcoef(ours[..., 1].ravel(), theirs[..., 1].ravel())[0, 1] > 0.98


@pytest.mark.parametrize("kind", ["linear", "mosaic", "int16"])
def test_dng_holds_radiance_with_its_headroom_and_a_preview(portrait, tmp_path, kind):
    portrait.save(tmp_path / "a.dng", Finish(dng=kind))
    stored, expected = stored_radiance(tmp_path / "a.dng"), portrait.camera_rgb
    if kind == "mosaic":
        stored *= 2 ** stored_tags(tmp_path / "a.dng")[Code.BaselineExposureOffset]
        expected = np.take_along_axis(expected, tile_pattern(parse_cfa("RGGB"), 160, 224), 0)[0]
    else:
        expected = expected[:, 8:148, 12:212].transpose(1, 2, 0)
    assert np.allclose(stored, expected, rtol=1e-3, atol=1e-4)
    with rawpy.imread(str(tmp_path / "a.dng")) as raw:
        preview = cv2.imdecode(
            np.frombuffer(raw.extract_thumb().data, np.uint8), cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION
        )
        developed = raw.postprocess(gamma=(1, 1), no_auto_bright=True, output_bps=16, use_camera_wb=True)
    unfinished = portrait.display_srgb(portrait.tone_map(Finish(style="flat")))
    assert np.abs(np.rot90(preview, -1) - unfinished.astype(int)).mean() < 6
    if kind != "mosaic":
        assert np.corrcoef(developed.ravel(), portrait.linear_srgb().ravel())[0, 1] > 0.99


@needs("exiftool")
@pytest.mark.parametrize("kind", ["linear", "mosaic", "int16"])
def test_exiftool_finds_the_dng_valid(portrait, tmp_path, kind):
    portrait.save(tmp_path / "a.dng", Finish(dng=kind))
    tags = ["-validate", "-Model", "-Orientation#", "-DefaultCropSize"]
    shown = subprocess.check_output(["exiftool", "-s3", *tags, tmp_path / "a.dng"], text=True)
    assert shown.splitlines() == ["OK", "Model", "6", "200 140"]


@needs("darktable-cli")
@pytest.mark.parametrize("kind", ["linear", "mosaic", "int16"])
def test_darktable_develops_the_dng_like_the_reference_frame(portrait, tmp_path, kind):
    def develop(path):
        settings = ("plugins/darkroom/workflow=none", "plugins/imageio/format/tiff/bpp=32")
        core = ["--configdir", tmp_path / "config", *(part for setting in settings for part in ("--conf", setting))]
        line = ["darktable-cli", path, path.with_suffix(".tif"), "--icc-type", "LIN_REC709", "--core", *core]
        subprocess.run(line, check=True, capture_output=True)
        return cv2.blur(tifffile.imread(path.with_suffix(".tif")), (9, 9))

    portrait.save(tmp_path / "a.dng", Finish(dng=kind))
    ours, reference = develop(tmp_path / "a.dng") * portrait.headroom, develop(tmp_path / "card" / "frame-0.dng")
    assert ours.shape == reference.shape == (200, 140, 3)
    assert ours.mean((0, 1)) == pytest.approx(reference.mean((0, 1)), rel=0.01)
    assert np.abs(ours - reference).mean() < 0.01


@needs("rawtherapee-cli")
@pytest.mark.parametrize("kind", ["mosaic", "int16"])
def test_rawtherapee_develops_the_dng_like_the_reference_frame(tmp_path, kind):
    def develop(path):
        line = ["rawtherapee-cli", "-o", path.with_suffix(".tif"), "-t", "-b16", "-c", path]
        subprocess.run(line, check=True, capture_output=True, env=os.environ | {"HOME": str(tmp_path)})
        return tifffile.imread(path.with_suffix(".tif")).mean((0, 1))

    save_frames(photograph(0.6 * leaves((384, 512)), noise=CLEAN, colour=COLOUR).burst.frames, tmp_path)
    fuse(read_burst(tmp_path)).save(tmp_path / "a.dng", Finish(dng=kind))
    assert develop(tmp_path / "a.dng") == pytest.approx(develop(tmp_path / "frame-0.dng"), rel=0.01)


@pytest.mark.parametrize(("name", "grey"), [("a.jpg", 0.214), ("a.png", 0.214), ("a.tif", 0.5)])
def test_pictures_carry_their_colour_profile(portrait, tmp_path, name, grey):
    portrait.save(path := tmp_path / name)
    if name == "a.tif":
        with tifffile.TiffFile(path) as file:
            profile = file.pages.first.iccprofile
    else:
        with Image.open(path) as file:
            profile = file.info["icc_profile"]
    half = np.full((1, 1, 3), 0.5, np.float32)
    xyz = imagecodecs.cms_transform(
        half, profile, imagecodecs.cms_profile("xyz"), colorspace="rgb", outcolorspace="xyz"
    )
    assert xyz[0, 0, 1] == pytest.approx(grey, abs=0.003)


def test_ultra_hdr_is_a_plain_jpeg_whose_gain_map_lets_highlights_shine(tmp_path):
    scene = cv2.circle(0.3 * leaves(), (128, 96), 20, (3, 3, 3), -1)
    image = fuse(photograph(scene, (1, 0.25)).burst)
    image.save(tmp_path / "a.jpg", Finish(ultrahdr=True))
    with Image.open(tmp_path / "a.jpg") as file:
        assert file.getexif()[272] == "Virtual"
        assert np.median(file) == pytest.approx(np.median(image.display_srgb()), abs=25)
    hdr = imagecodecs.ultrahdr_decode((tmp_path / "a.jpg").read_bytes())
    assert hdr[96, 128, :3].min() > 2 > 0.5 > np.median(hdr[..., :3])
    with pytest.raises(InputError, match=r"^ultrahdr has no effect"):
        image.save(tmp_path / "a.png", Finish(ultrahdr=True))


def test_tone_mapping_draws_no_halo_and_shows_both_sides():
    scene = flat(0.004, (192, 384))
    scene[:, 192:] = 0.8
    row = fuse(photograph(scene, (1, 16), noise=CLEAN).burst).display_srgb()[..., 1].mean(0)
    dark, bright = row[4:186], row[198:-4]
    assert max(np.ptp(dark), np.ptp(bright)) < 3
    assert 40 < dark.mean() < bright.mean() < 250


def test_saving_replaces_a_file_only_with_force_and_an_input_never(portrait, tmp_path):
    (target := tmp_path / "a.png").write_bytes(b"old")
    with pytest.raises(OutputError, match="pass force=True"):
        portrait.save(target)
    assert target.read_bytes() == b"old"
    portrait.save(target, force=True)
    assert target.read_bytes().startswith(b"\x89PNG")
    (tmp_path / "link.dng").symlink_to(tmp_path / "card" / "frame-1.dng")
    for path in (tmp_path / "card" / "frame-1.dng", tmp_path / "link.dng"):
        with pytest.raises(OutputError, match="one of the inputs"):
            portrait.save(path, force=True)


@pytest.mark.parametrize(
    ("failure", "seen"), [(OSError(28, "No space"), OutputError), (KeyboardInterrupt(), KeyboardInterrupt)]
)
def test_a_failed_write_keeps_the_old_file_and_leaves_no_other(tmp_path, failure, seen):
    (target := tmp_path / "a.png").write_bytes(b"old")
    with pytest.raises(seen), atomically(target, force=True) as file:
        file.write(b"half")
        raise failure
    assert [(path, path.read_bytes()) for path in tmp_path.iterdir()] == [(target, b"old")]
