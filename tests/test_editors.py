"""Our DNGs in darktable and RawTherapee, at their default settings."""

import os
import subprocess

import cv2
import numpy as np
import pytest
import tifffile
from conftest import CLEAN, leaves, needs, photograph, through_files, with_frames
from dngs import exiftool

from burstfuse import Finish, fuse, read_burst
from burstfuse.core.burst import Camera, Exif
from burstfuse.core.tags import SRATIONAL, Code, fraction_tag
from burstfuse.simulate.presets import random_colour

BLOWN = 250


def darktable(path, folder):
    """Return sRGB from 0 to 255, and beyond where the picture is brighter than a screen."""
    out = folder / f"{path.stem}-darktable.tif"
    core = ["--core", "--configdir", folder / "config", "--cachedir", folder / "cache", "--library", ":memory:"]
    core += ["--conf", "plugins/imageio/format/tiff/bpp=32"]
    subprocess.run(["darktable-cli", path, out, "--width", "600", *core], check=True, capture_output=True)
    return 255 * tifffile.imread(out)


def rawtherapee(path, folder, changes=""):
    (profile := folder / "changes.pp3").write_text(changes or "[Version]\n")
    line = [
        "rawtherapee-cli",
        "-Y",
        "-o",
        out := folder / "rawtherapee.tif",
        "-d",
        "-p",
        profile,
        "-t",
        "-b8",
        "-c",
        path,
    ]
    subprocess.run(line, check=True, capture_output=True, env=os.environ | {"HOME": str(folder)})
    return cv2.imread(str(out))


def bracket(folder, stops, bias_ev=0.0):
    """A scene around mid-grey, under a sky that gets brighter than the reference can hold."""
    scene, colour = 0.05 + 0.6 * leaves((256, 384)), random_colour(np.random.default_rng(0))
    scene[:40] = np.geomspace(0.5, 3, 384, dtype=np.float32)[:, None]
    exif = Exif(photo=(fraction_tag(Code.ExposureBias, bias_ev, SRATIONAL),))
    burst = photograph(scene, (1, 2 ** (-stops / 2), 2**-stops), noise=CLEAN, colour=colour).burst
    frames = with_frames(burst, camera=Camera(make="Maker", model="Model", colour=colour, exif=exif)).frames
    return fuse(through_files(folder, frames), reference=0)


@needs("darktable-cli")
@pytest.mark.parametrize(
    ("kind", "stops", "bias_ev"), [("linear", 2, 1), ("int16", 2.8, 0), ("mosaic", 4, 0), ("linear", 7, -1)]
)
def test_darktable_is_as_bright_as_with_the_reference_and_has_its_highlights(tmp_path, kind, stops, bias_ev):
    bracket(tmp_path / "in", stops, bias_ev).save(tmp_path / "a.dng", Finish(dng=kind))
    ours, reference = darktable(tmp_path / "a.dng", tmp_path), darktable(tmp_path / "in" / "frame-0.dng", tmp_path)
    assert np.median(ours[100:]) == pytest.approx(np.median(reference[100:]), rel=0.08)
    sky = ours[5:25, 10:-10].mean(0)
    assert sky / sky[:, 1:2] == pytest.approx(1, abs=0.05)
    # The reference clips from two fifths of the width on.
    assert sky[-1, 1] > sky[len(sky) // 2, 1] + 5


@needs("exiftool")
def test_the_cameras_own_bias_stays_in_xmp_and_in_pictures(tmp_path):
    bracket(tmp_path / "in", 2, bias_ev=0.5).save(tmp_path / "a.dng", Finish(exposure_ev=1))
    facts = exiftool(tmp_path / "a.dng", "-n")
    assert (facts["ExposureCompensation"], facts["CameraExposureBias"]) == pytest.approx((-2.5, 0.5), abs=0.02)
    fuse(read_burst(tmp_path / "a.dng")).save(tmp_path / "a.jpg")
    assert exiftool(tmp_path / "a.jpg", "-n")["ExposureCompensation"] == 0.5


def test_only_a_wide_bracket_has_a_sidecar_and_no_edits_are_replaced(tmp_path):
    wide, narrow, sidecar = bracket(tmp_path / "wide", 7), bracket(tmp_path / "narrow", 2), tmp_path / "a.dng.xmp"
    for image in (wide, wide, narrow):
        image.save(tmp_path / "a.dng", force=True)
        assert sidecar.exists() == (image is wide)
    sidecar.write_text("edits")
    for image in (wide, narrow):
        image.save(tmp_path / "a.dng", force=True)
        assert sidecar.read_text() == "edits"


@needs("darktable-cli")
def test_the_real_bracket_in_darktable(real, tmp_path):
    image = fuse(read_burst(real / "nikon-d5000-bracket"))
    image.save(tmp_path / "a.dng")
    ours = darktable(tmp_path / "a.dng", tmp_path)
    reference = darktable(image.analysis.frames[image.analysis.reference].frame.path, tmp_path)
    assert np.median(ours) == pytest.approx(np.median(reference), rel=0.08)
    assert np.mean(ours.max(2) >= BLOWN) < 0.01


@needs("rawtherapee-cli")
def test_the_real_bracket_in_rawtherapee_with_its_brightest_reference(real, tmp_path):
    fuse(read_burst(real / "nikon-d5000-bracket"), reference=2).save(tmp_path / "a.dng", Finish(dng="mosaic"))
    picture = rawtherapee(tmp_path / "a.dng", tmp_path)
    assert np.mean(picture.max(2) >= BLOWN) < 0.05
    assert 100 < np.median(picture) < 200
    # The default profile corrects the lens if it finds it, and otherwise changes nothing.
    uncorrected = rawtherapee(tmp_path / "a.dng", tmp_path, "[LensProfile]\nLcMode=none\n")
    assert cv2.absdiff(picture, uncorrected).mean() > 3
