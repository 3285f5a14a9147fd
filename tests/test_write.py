import shutil
import subprocess

import cv2
import numpy as np
import OpenEXR
import pytest
import rawpy
import tifffile
from conftest import CLEAN, flat, leaves, photograph, with_frames

from burstfuse import OutputError, fuse, read_burst
from burstfuse.burst import Camera
from burstfuse.simulate.files import save_frames
from burstfuse.simulate.presets import random_colour
from burstfuse.write.target import atomically

COLOUR = random_colour(np.random.default_rng(0))


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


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


def test_dng_holds_radiance_with_its_headroom(portrait, tmp_path):
    portrait.save(tmp_path / "a.dng")
    with tifffile.TiffFile(tmp_path / "a.dng") as file:
        stored, stops = file.asarray().astype(np.float32), np.divide(*file.pages.first.tags[50730].value)
    assert stops == pytest.approx(2, abs=0.02)
    assert stored.transpose(2, 0, 1) / 32768 * 2**stops == pytest.approx(portrait.camera_rgb, rel=1e-3, abs=1e-6)


@needs("exiftool")
def test_exiftool_finds_the_dng_valid(portrait, tmp_path):
    portrait.save(tmp_path / "a.dng")
    tags = ["-validate", "-Model", "-Orientation#", "-DefaultCropSize"]
    shown = subprocess.check_output(["exiftool", "-s3", *tags, tmp_path / "a.dng"], text=True)
    assert shown.splitlines() == ["OK", "Model", "6", "200 140"]


@needs("darktable-cli")
def test_darktable_develops_the_dng_like_the_reference_frame(portrait, tmp_path):
    def develop(path):
        settings = ("plugins/darkroom/workflow=none", "plugins/imageio/format/tiff/bpp=32")
        core = ["--configdir", tmp_path / "config", *(part for setting in settings for part in ("--conf", setting))]
        line = ["darktable-cli", path, path.with_suffix(".tif"), "--icc-type", "LIN_REC709", "--core", *core]
        subprocess.run(line, check=True, capture_output=True)
        return cv2.blur(tifffile.imread(path.with_suffix(".tif")), (9, 9))

    portrait.save(tmp_path / "a.dng")
    ours, reference = develop(tmp_path / "a.dng") * portrait.headroom, develop(tmp_path / "card" / "frame-0.dng")
    assert ours.shape == reference.shape == (200, 140, 3)
    assert ours.mean((0, 1)) == pytest.approx(reference.mean((0, 1)), rel=0.01)
    assert np.abs(ours - reference).mean() < 0.003


def test_tone_mapping_draws_no_halo_and_shows_both_sides():
    scene = flat(0.004, (192, 384))
    scene[:, 192:] = 0.8
    row = fuse(photograph(scene, (1, 16), noise=CLEAN).burst).display_srgb()[..., 1].mean(0)
    dark, bright = row[4:186], row[198:-4]
    assert max(np.ptp(dark), np.ptp(bright)) < 3
    assert 40 < dark.mean() < bright.mean() < 250


def test_saving_replaces_a_file_only_with_force_and_an_input_never(portrait, tmp_path):
    (target := tmp_path / "a.png").write_bytes(b"old")
    with pytest.raises(OutputError, match="--force"):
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
