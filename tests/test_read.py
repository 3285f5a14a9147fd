import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest
import tifffile
from conftest import leaves, photograph

from burstfuse import InputError, burst_from_arrays, read_burst
from burstfuse.challenge.layout import tiff_bytes
from burstfuse.core.burst import Camera
from burstfuse.core.cfa import BAYER_NAMES, XTRANS_NAME, cfa_name
from burstfuse.simulate.files import save_frames
from burstfuse.simulate.presets import random_colour


@pytest.mark.parametrize("cfa", [*BAYER_NAMES, XTRANS_NAME, "RGB"])
def test_libraw_gives_back_what_was_stored(tmp_path, cfa):
    colour = random_colour(np.random.default_rng(0))
    frame = photograph(leaves((66, 96)), (1,), cfa=cfa, colour=colour, black_dn=63.75).burst.frames[0]
    save_frames((frame,), tmp_path)
    read = read_burst(tmp_path).frames[0]
    assert cfa_name(read.cfa) == cfa
    assert np.array_equal(read.samples, frame.samples)
    assert np.array_equal(read.black_dn, frame.black_dn)
    assert read.camera.colour.camera_to_srgb == pytest.approx(colour.camera_to_srgb, abs=1e-3)


def test_four_black_levels_stay_on_their_sites(tmp_path):
    frame = photograph(leaves((64, 96)), (1,), cfa="GBRG").burst.frames[0]
    black = np.float32([[[500, 510], [520, 530]]])
    save_frames((replace(frame, black_dn=black),), tmp_path)
    assert np.array_equal(read_burst(tmp_path).frames[0].black_dn, black)


def test_folders_and_globs_are_in_natural_order_and_skip_other_files(card):
    folder = card.rename(card.with_name("Köln [2] 写真"))
    for index, number in enumerate((9, 10, 100)):
        (folder / f"frame-{index}.dng").rename(folder / f"IMG {number}.DNG")
    for name in ("._IMG 9.DNG", "IMG 9.JPG", "IMG 9.xmp", "export.tif"):
        (folder / name).write_bytes(b"x")
    names = ["IMG 9.DNG", "IMG 10.DNG", "IMG 100.DNG"]
    for inputs in (folder, folder / "IMG*"):
        assert [frame.path.name for frame in read_burst(inputs).frames] == names
    assert [frame.path.name for frame in read_burst([folder / name for name in names[::-1]]).frames] == names[::-1]


@pytest.mark.parametrize("dtype", [np.float32, np.uint16])
def test_a_challenge_scene_needs_no_options(tmp_path, scenes, dtype):
    for path in scenes.glob("Scene-001-*"):
        image = tifffile.imread(path)
        (tmp_path / path.name).write_bytes(tiff_bytes((image * (65535 if dtype is np.uint16 else 1)).astype(dtype)))
    burst = read_burst(tmp_path)
    assert (len(burst.frames), burst.reference, cfa_name(burst.frames[0].cfa)) == (9, 0, "GRBG")
    signal = burst.frames[8].samples[0] / burst.frames[8].white_dn
    assert signal == pytest.approx(tifffile.imread(scenes / "Scene-001-in-8.tif"), abs=2e-5)


def test_a_folder_of_several_scenes_is_ambiguous(scenes):
    with pytest.raises(InputError, match="holds 4 scenes"):
        read_burst(scenes)


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_bare_mosaics(tmp_path, suffix):
    mosaic = np.random.default_rng(0).integers(0, 1024, (40, 50), np.uint16)
    cv2.imwrite(str(tmp_path / f"a{suffix}"), mosaic)
    with pytest.raises(InputError, match="as in cfa='RGGB'"):
        read_burst(tmp_path)
    frame = read_burst(tmp_path, cfa="grbg", black=(1, 2, 3), white=1000, exposures=[2]).frames[0]
    assert np.array_equal(frame.samples[0], mosaic)
    assert (frame.black_dn.tolist(), frame.white_dn, frame.stated_exposure) == ([[[2, 1], [3, 2]]], 1000, 2)


@pytest.mark.parametrize(
    ("arrays", "options", "message"),
    [
        (np.full((1, 40, 40), np.nan), {}, "NaN"),
        (np.ones((1, 8, 40)), {}, "at least 32"),
        (np.ones((1, 40, 40, 3)), {}, "one-channel mosaic"),
        ([], {}, "1 to 1024"),
        (np.ones((2, 40, 40)), {"exposures": [1, 0]}, "positive numbers"),
        (np.ones((1, 40, 40)), {"black": 2, "white": 1}, "not above its black"),
        (np.ones((1, 40, 40)), {"cfa": "RGBW"}, "not a colour filter pattern"),
    ],
)
def test_bad_arrays(arrays, options, message):
    with pytest.raises(InputError, match=message):
        burst_from_arrays(arrays, **{"cfa": "RGGB", **options})


def test_levels_may_be_arrays(tmp_path, card):
    cv2.imwrite(str(tmp_path / "a.png"), np.full((40, 50), 100, np.uint16))
    frame = read_burst(tmp_path / "a.png", cfa="RGGB", black=np.array([[1, 2], [3, 4]]), white=np.full(3, 999)).frames[
        0
    ]
    assert (frame.black_dn.tolist(), frame.white_dn) == ([[[1, 2], [3, 4]]], 999)
    with pytest.raises(InputError, match="states its own"):
        read_burst(card, black=np.zeros(4))


def test_colour_frames_may_have_their_channels_last():
    (frame,) = burst_from_arrays([leaves()], cfa="RGB").frames
    assert np.array_equal(frame.samples, leaves().transpose(2, 0, 1))


def test_a_loop_of_links_and_a_name_that_is_too_long(card):
    (card / "loop.dng").symlink_to("loop.dng")
    for inputs in (card, card / "loop.dng", card / ("x" * 300)):
        with pytest.raises(InputError, match=r"loop\.dng is|cannot be opened"):
            read_burst(inputs)


def test_another_camera_or_size_is_named(card, tmp_path):
    frame = photograph(leaves((96, 128)), (1,)).burst.frames[0]
    others = {"Other One": replace(frame, camera=Camera(make="Other", model="One"))}
    others["64x64"] = photograph(leaves((64, 64)), (1,)).burst.frames[0]
    for message, other in others.items():
        save_frames((other,), tmp_path, force=True)
        shutil.copy(tmp_path / "frame-0.dng", card / "stranger.dng")
        with pytest.raises(InputError, match=f"stranger.dng is .*{message}"):
            read_burst(card)
