"""Faults that users of other mergers report: layouts, margins, lens opcodes, lost tags and unhelpful errors."""

import json
import struct
import subprocess
import tracemalloc
from dataclasses import replace

import cv2
import numpy as np
import pytest
from conftest import (
    CLEAN,
    HANDHELD,
    flat,
    invoke,
    leaves,
    needs,
    photograph,
    psnr,
    stored_radiance,
    through_files,
    with_frames,
)
from dngs import opcodes
from PIL import Image, ImageOps

from burstfuse import Finish, InputError, burst_from_arrays, fuse, read_burst
from burstfuse.core.burst import Camera, Exif
from burstfuse.core.cfa import BAYER_NAMES
from burstfuse.core.tags import BYTE, LONG, SHORT, SRATIONAL, Code, Tag, fraction_tag, text_tag
from burstfuse.formats.read.tags import read_tags
from burstfuse.formats.write.metadata import exif_block
from burstfuse.runtime import limits
from burstfuse.simulate.files import frame_dng

CHART = np.float32([[(0.6, 0.1, 0.1), (0.1, 0.6, 0.1)], [(0.1, 0.1, 0.6), (0.3, 0.3, 0.3)]])


@pytest.mark.parametrize("cfa", BAYER_NAMES)
@pytest.mark.parametrize(("top", "left", "odd"), [(2, 4, 0), (3, 4, 1), (2, 5, 1), (3, 5, 0)])
def test_every_pattern_margin_and_size_gives_the_right_colours(tmp_path, cfa, top, left, odd):
    frame = photograph(CHART.repeat(32, 0).repeat(40, 1)[odd:, odd:], (1,), cfa=cfa, noise=CLEAN).burst.frames[0]
    black = np.uint16([[[0, 100], [200, 300]]])
    samples = frame.samples + np.tile(black, (32, 40))[:, : frame.shape[0], : frame.shape[1]]
    padded = np.pad(samples, ((0, 0), (top, 3), (left, 2)), constant_values=16383)
    area = Tag(Code.ActiveArea, LONG, (top, left, top + frame.shape[0], left + frame.shape[1]))
    result = fuse(through_files(tmp_path, [replace(frame, samples=padded, black_dn=frame.black_dn + black)], area))
    picture = result.linear_srgb()
    assert picture[12::40, 16::48] == pytest.approx(CHART, abs=0.015)
    assert picture.max() < 0.8


def test_integer_output_of_a_camera_whose_white_is_a_power_of_two(tmp_path):
    fuse(photograph(2 * leaves(), white_dn=16384).burst).save(tmp_path / "a.dng", Finish(dng="int16"))
    assert read_burst(tmp_path / "a.dng").frames[0].white_dn == 65535
    assert stored_radiance(tmp_path / "a.dng").max() == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_margins_crop_and_orientation_survive_a_trip_through_our_dng(tmp_path, orientation):
    camera = Camera(crop=(4, 6, 48, 70), orientation=orientation)
    frames = with_frames(photograph(leaves((64, 96)), (1,), noise=CLEAN).burst, camera=camera).frames
    image = fuse(through_files(tmp_path / "in", frames, Tag(Code.ActiveArea, LONG, (2, 4, 62, 94))))
    stored = Image.fromarray(leaves((64, 96))[6:54, 10:80, 1].copy())
    stored.getexif()[274] = orientation
    expected = np.asarray(ImageOps.exif_transpose(stored))
    image.save(tmp_path / "a.dng", Finish(dng="int16"))
    assert Code.ActiveArea not in read_tags(tmp_path / "a.dng").raw
    for result in (image, fuse(read_burst(tmp_path / "a.dng"))):
        assert np.abs(result.linear_srgb()[..., 1] - expected).mean() < 0.012


def test_gain_maps_vignetting_bad_pixels_and_warp_take_effect_exactly_once(tmp_path):
    y, x = np.mgrid[0:1:192j, 0:1:256j]
    squared = (((y - 0.5) * 191) ** 2 + ((x - 0.5) * 255) ** 2) / (95.5**2 + 127.5**2)
    colour_gains = np.stack([1 + x, 1 + 0.5 * y, 2 - x], 2)
    # The lens shows at radius r * (1 - 0.05 r^2) what belongs at r.
    factor = np.ones_like(x)
    for _ in range(9):
        factor = 1 / (1 - 0.05 * squared * factor**2)
    places = (np.float32(0.5 + (axis - 0.5) * factor) * last for axis, last in ((x, 255), (y, 191)))
    seen = cv2.remap(leaves(), *places, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
    frames = photograph((seen / colour_gains / (1 + 0.4 * squared[..., None])).astype("f4"), noise=CLEAN).burst.frames
    for frame in frames:
        frame.samples[0, 20, 20] = 16383
    maps = [
        (
            9,
            struct.pack(">10I4dI", row, column, 192, 256, 0, 1, 2, 2, 2, 2, 1, 1, 0, 0, 1)
            + table.astype(">f4").tobytes(),
        )
        for row, column in np.ndindex(2, 2)
        for table in [colour_gains[::191, ::255, row + column]]
    ]
    tags = (
        opcodes(Code.OpcodeList1, (5, struct.pack(">5I", 0, 1, 0, 20, 20))),
        opcodes(Code.OpcodeList2, *maps),
        opcodes(
            Code.OpcodeList3,
            (3, struct.pack(">7d", 0.4, 0, 0, 0, 0, 0.5, 0.5)),
            (1, struct.pack(">I8d", 1, 1, -0.05, 0, 0, 0, 0, 0.5, 0.5)),
        ),
    )
    image = fuse(through_files(tmp_path / "in", frames, *tags))
    image.save(tmp_path / "a.dng")
    written = read_tags(tmp_path / "a.dng")
    assert not {tag.code for tag in tags} & {*written.first, *written.raw}
    for result in (image.linear_srgb(), stored_radiance(tmp_path / "a.dng")):
        assert psnr(result, leaves()) > 38
        assert np.abs(result - leaves())[10:30, 10:30].max() < 0.05
    with pytest.raises(InputError, match="damaged lens corrections"):
        through_files(tmp_path / "in", frames, opcodes(Code.OpcodeList2, (9, maps[0][1][:-3])))


def described_camera():
    exif = Exif(
        main=(text_tag(Code.Artist, "Ångström 写真"), text_tag(33432, "CC0")),
        photo=(text_tag(Code.LensModel, "50mm f/2"), text_tag(Code.DateTimeOriginal, "2026:06:01 10:00:00")),
        gps=(Tag(0, BYTE, bytes((2, 3, 0, 0))), text_tag(1, "N"), fraction_tag(2, np.array([48, 30, 0]))),
    )
    colours = (
        fraction_tag(Code.ColorMatrix1, np.eye(3) * 0.9, SRATIONAL),
        fraction_tag(Code.ColorMatrix2, np.eye(3) * 0.8, SRATIONAL),
        Tag(Code.CalibrationIlluminant1, SHORT, (17,)),
        Tag(50779, SHORT, (21,)),
    )
    return Camera(make="Nobody", model="Nothing", exif=exif, dng_tags=colours)


@needs("exiftool")
@pytest.mark.parametrize("name", ["a.dng", "a.jpg", "a.png"])
def test_author_lens_time_place_and_matrices_are_kept(tmp_path, name):
    frames = with_frames(photograph(leaves((64, 64)), (1, 4)).burst, camera=described_camera()).frames
    fuse(through_files(tmp_path / "in", frames), reference=0).save(tmp_path / name)
    keys = ["Make", "Model", "Artist", "Copyright", "LensModel", "DateTimeOriginal", "ExposureTime", "GPSLatitude"]
    keys += ["ColorMatrix1", "ColorMatrix2", "CalibrationIlluminant1", "AsShotNeutral"] * (name == "a.dng")
    line = ["exiftool", "-json", "-n", tmp_path / "in" / "frame-0.dng", tmp_path / name]
    source, result = ([facts[key] for key in keys] for facts in json.loads(subprocess.check_output(line)))
    assert result == source
    assert result[2::5][:2] == ["Ångström 写真", 48.5]


def test_exif_is_found_within_fuji_and_canon_containers(tmp_path):
    block = exif_block(described_camera(), (2, 3))
    (tmp_path / "a.raf").write_bytes(b"FUJIFILMCCD-RAW " + bytes(132) + b"\xff\xd8\xff\xe1..Exif\0\0" + block)
    (tmp_path / "a.cr3").write_bytes(b"\0\0\0\x18ftypcrx " + bytes(99) + b"CMT1" + block)
    assert read_tags(tmp_path / "a.raf").photo.text(Code.LensModel) == "50mm f/2"
    assert read_tags(tmp_path / "a.cr3").first.text(Code.Model) == "Nothing"


@pytest.mark.parametrize(
    ("tags", "cause"),
    [
        ([Tag(Code.Compression, SHORT, (52546,))], "damaged"),
        ([Tag(Code.Compression, SHORT, (9,))], "GoPro's VC-5"),
        ([Tag(Code.CFAPattern, BYTE, bytes((0, 1, 2, 1)))], "neither Bayer nor X-Trans"),
        ([Tag(Code.CFALayout, SHORT, (2,))], "staggered"),
        ([Tag(Code.CFARepeatPatternDim, SHORT, (4, 4)), Tag(Code.CFAPattern, BYTE, bytes(16))], "Quad Bayer"),
        ([Tag(Code.CFAPattern, BYTE, bytes((3, 4, 5, 1))), Tag(50710, BYTE, bytes((1, 3, 4, 5)))], "CMYG"),
        ([Tag(Code.ImageWidth, LONG, (60_000,)), Tag(Code.ImageLength, LONG, (60_000,))], "200 megapixels"),
        ([Tag(Code.StripByteCounts, LONG, (10**6,))], "truncated"),
    ],
)
def test_what_cannot_be_read_correctly_is_refused_by_name(tmp_path, tags, cause):
    (tmp_path / "odd.dng").write_bytes(frame_dng(photograph(leaves((64, 64)), (1,)).burst.frames[0], *tags))
    with pytest.raises(InputError, match=rf"odd\.dng .*{cause}.*|odd\.dng .*;.*{cause}"):
        read_burst(tmp_path)


def test_a_result_beyond_the_memory_is_refused(card, monkeypatch):
    monkeypatch.setattr(limits, "memory_bytes", lambda: 1e8)
    with pytest.raises(InputError, match=r"which need 0\.6 GB"):
        read_burst(card)


def test_a_monochrome_sensor_keeps_its_full_detail(tmp_path):
    scene = leaves()[..., 1:2].repeat(3, 2)
    scene[60:90, 60:120:2] *= 0.5
    burst = with_frames(photograph(scene, (1, 0.25, 4), noise=CLEAN).burst, camera=Camera(monochrome=True))
    arrays = [frame.samples[0] for frame in burst.frames]
    for read in (
        through_files(tmp_path / "in", burst.frames),
        burst_from_arrays(arrays, cfa="mono", black=512, white=16383),
    ):
        image = fuse(read, reference=0)
        assert psnr(image.linear_srgb(), scene) > 48
        stripes = image.linear_srgb()[62:88, 62:118] / leaves()[62:88, 62:118, 1:2]
        assert (stripes[:, ::2].mean(), stripes[:, 1::2].mean()) == pytest.approx((0.5, 1), abs=0.02)
    image.save(tmp_path / "a.dng")
    assert psnr(stored_radiance(tmp_path / "a.dng"), scene[..., 0]) > 48


def test_working_memory_does_not_grow_with_the_number_of_frames():
    def peak(count):
        burst = photograph(leaves((256, 384)), (1,) * count, HANDHELD).burst
        tracemalloc.start()
        fuse(burst, fast=True)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    peak(3)
    assert peak(30) < 1.5 * peak(3)


def test_exposure_and_tone_controls(tmp_path):
    scene = flat(0.004, (96, 192))
    scene[:, 96:] = 0.8
    through_files(tmp_path / "in", photograph(scene, (1, 16), noise=CLEAN).burst.frames)
    for name, options in {"a.png": [], "flat.png": ["--tone", 0], "bright.png": ["--exposure", 1]}.items():
        invoke("merge", tmp_path / "in", "-o", tmp_path / name, *options)
    usual, flatter, brighter = (
        cv2.imread(str(tmp_path / name))[48, 48, 1] for name in ("a.png", "flat.png", "bright.png")
    )
    assert flatter + 10 < usual < brighter - 10
    invoke("merge", tmp_path / "in", "-o", tmp_path / "a.dng", "--exposure", -1)
    assert stored_radiance(tmp_path / "a.dng")[:, 120:].mean() == pytest.approx(0.4, rel=0.01)
