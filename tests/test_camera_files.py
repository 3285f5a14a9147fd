"""Makers' own formats and notes, against ExifTool and LibRaw."""

import io
import struct
from dataclasses import replace

import numpy as np
import OpenEXR
import pytest
import rawpy
import tifffile
from conftest import CLEAN, command, leaves, needs, photograph, through_files
from dngs import MOSAIC, exiftool, integers, write_dng

from burstfuse import InputError, fuse, read_burst
from burstfuse.card.batch import plan_jobs
from burstfuse.core.tags import BYTE, LONG, SHORT, UNDEFINED, Code, Tag, fraction_tag, text_tag
from burstfuse.formats.read.tags import read_tags
from burstfuse.formats.tiff import TiffWriter
from burstfuse.formats.write.dng import raw_tags
from burstfuse.formats.write.layout import strip_tags

GAINS = 2.0, 1.5


def nef(path, data, shape, *notes, tags=(), model="D810"):
    """Write a Nikon file with these maker notes and raw tags."""
    note = TiffWriter(inner := io.BytesIO())
    note.finish([Tag(1, UNDEFINED, b"0210"), fraction_tag(0x0C, np.array([*GAINS, 1, 1])), *notes])
    with path.open("wb") as file:
        writer = TiffWriter(file)
        raw = [*raw_tags(shape, 1, np.uint8([[[0, 1], [1, 2]]]), None), *strip_tags(writer, data, shape[0]), *tags]
        exif = writer.add_directory([Tag(Code.MakerNote, UNDEFINED, b"Nikon\0\2\x10\0\0" + inner.getvalue())])
        names = text_tag(Code.Make, "NIKON CORPORATION"), text_tag(Code.Model, f"NIKON {model}")
        writer.finish([*names, Tag(Code.SubIFDs, LONG, (writer.add_directory(raw),)), Tag(Code.ExifIFD, LONG, (exif,))])
    return path


def tint(picture):
    means = picture.mean((0, 1))
    return means / means[1]


def libraws_tint(path):
    with rawpy.imread(str(path)) as raw:
        return tint(raw.postprocess(gamma=(1, 1), no_auto_bright=True, output_bps=16, use_camera_wb=True))


@pytest.mark.parametrize("mode", [0, 1])
def test_a_multiple_exposure_is_balanced_once(tmp_path, mode):
    grey = np.random.default_rng(0).normal(6000, 20, (64, 96))
    if not mode:
        grey[::2, ::2] /= GAINS[0]
        grey[1::2, 1::2] /= GAINS[1]
    record = Tag(0xB0, UNDEFINED, b"0100" + struct.pack("<3I", mode, 2, 1))
    path = nef(tmp_path / "a.nef", grey.astype("<u2").tobytes(), grey.shape, record)
    image = fuse(burst := read_burst(path))
    assert tint(image.linear_srgb()) == pytest.approx(1, abs=0.01)
    assert burst.frames[0].stated_clip == pytest.approx((0.5, 1, 2 / 3) if mode else (1, 1, 1))
    image.save(tmp_path / "a.dng")
    assert libraws_tint(tmp_path / "a.dng") == pytest.approx(libraws_tint(path), abs=0.01)


def test_a_small_raw_is_balanced_once(tmp_path):
    # Two pixels take six bytes: their 12-bit lumas, and Cb and Cr, which are 2048 for grey.
    pair = (1200 | 1200 << 12 | 2048 << 24 | 2048 << 36).to_bytes(6, "little")
    tags = Tag(Code.Compression, SHORT, (34713,)), Tag(Code.BitsPerSample, SHORT, (12,))
    path = nef(tmp_path / "a.nef", pair * (64 * 48), (64, 96), tags=tags)
    assert len((burst := read_burst(path)).frames[0].cfa) == 3
    assert tint(fuse(burst).linear_srgb()) == pytest.approx(1, abs=0.02)
    assert libraws_tint(path) == pytest.approx(1, abs=0.02)


def test_nikons_high_efficiency_files_are_refused_by_name_until_they_are_converted(tmp_path):
    nef(tmp_path / "a.nef", bytes(999), (64, 96), Tag(0x93, SHORT, (14,)), model="Z 9")
    with pytest.raises(InputError, match="High Efficiency"):
        read_burst(tmp_path)
    converted = write_dng(tmp_path / "a.dng", np.ones((64, 96), "u2"))
    assert [frame.path for frame in read_burst(tmp_path).frames] == [converted]
    assert [job.frames for job in plan_jobs(tmp_path, tmp_path / "out", "dng")] == [(converted,)]


def test_every_frame_of_a_pentax_file_is_read(tmp_path):
    frames = np.random.default_rng(0).integers(0, 4000, (4, 64, 96), np.uint16)
    names = [(271, "s", 0, "PENTAX"), (272, "s", 0, "PENTAX K-3 II")]
    with tifffile.TiffWriter(tmp_path / "a.pef") as file:
        for frame in frames:
            file.write(frame, photometric="cfa", extratags=[*names, *MOSAIC], metadata=None)
    assert np.array_equal([frame.samples[0] for frame in read_burst(tmp_path).frames], frames)


def directory(*entries):
    return struct.pack("<H", len(entries)) + b"".join(struct.pack("<HHII", *it) for it in entries) + bytes(4)


@needs("exiftool")
@pytest.mark.parametrize(
    ("make", "note"),
    [
        ("OLYMPUS", b"OLYMPUS\0II\3\0" + directory((0x2010, 13, 1, 30)) + directory((0x203, 2, 8, 48)) + b"M.12-40\0"),
        ("OM", b"OM SYSTEM\0\0\0II\4\0" + directory((0x2010, 13, 1, 34)) + directory((0x203, 2, 8, 52)) + b"M.12-40\0"),
        ("Panasonic", b"Panasonic\0\0\0" + directory((0x51, 2, 8, 8 + 30)) + b"M.12-40\0"),
    ],
)
def test_lens_names_in_maker_notes(tmp_path, make, note):
    with (tmp_path / "a.tif").open("wb") as file:
        writer = TiffWriter(file)
        exif = writer.add_directory([Tag(Code.MakerNote, UNDEFINED, note)])
        writer.finish([text_tag(Code.Make, make), Tag(Code.ExifIFD, LONG, (exif,))])
    theirs = exiftool(tmp_path / "a.tif")
    ours = read_tags(tmp_path / "a.tif").exif.photo_directory.text(Code.LensModel)
    assert ours == theirs.get("LensModel", theirs.get("LensType")) == "M.12-40"


def shot_of(path):
    """The make, model and lens as another program reads them."""
    if path.suffix == ".exr":
        with OpenEXR.File(str(path), header_only=True) as file:
            return [file.header().get(key) for key in ("cameraMake", "cameraModel", "lensModel")]
    facts = exiftool(path, "-EXIF:all")
    return [facts.get(key) for key in ("Make", "Model", "LensModel")]


@needs("exiftool")
@pytest.mark.parametrize(
    ("tag", "lens"),
    [
        (Tag(Code.XMP, BYTE, '<x aux:Lens="Ünï &amp; &lt;Co&gt; 50mm"/>'.encode()), "Ünï & <Co> 50mm"),
        (Tag(Code.XMP, BYTE, b"<aux:LensInfo>18/1 55/1 0/0 0/0</aux:LensInfo>"), "18-55mm"),
        (fraction_tag(Code.LensInfo, np.array([18, 55, 3.5, 5.6])), "18-55mm f/3.5-5.6"),
    ],
)
def test_every_format_names_the_camera_and_the_lens(tmp_path, tag, lens):
    frames = photograph(leaves((64, 64)), (1,), noise=CLEAN).burst.frames
    image = fuse(through_files(tmp_path / "in", frames, tag))
    for name in ("a.dng", "a.jpg", "a.png", "a.tif", "a.exr"):
        image.save(tmp_path / name)
        assert shot_of(tmp_path / name) == [frames[0].camera.make, frames[0].camera.model, lens]
    assert exiftool(tmp_path / "a.tif", "-validate")["Validate"] == "OK"


HEADERS = ["CanonRaw.cr2", "CanonRaw.cr3", "CanonRaw.crw", "DNG.dng", "FujiFilm.raf", "Minolta.mrw", "Nikon.nef"]
HEADERS += ["Panasonic.rw2"]


@needs("exiftool")
@pytest.mark.parametrize("name", HEADERS)
def test_real_headers_agree_with_exiftool(real, name):
    tags, theirs = read_tags(real / "metadata-only" / name), exiftool(real / "metadata-only" / name, "-n")
    photo = tags.exif.photo_directory
    assert [tags.first.text(Code.Make), tags.first.text(Code.Model)] == [theirs["Make"], theirs["Model"]]
    if not name.endswith("crw"):  # LibRaw supplies its exposure.
        assert photo.number(Code.ISO) == exiftool(real / "metadata-only" / name, "-EXIF:ISO")["ISO"]
    focal_range = [theirs[key] for key in ("MinFocalLength", "MaxFocalLength") if key in theirs]
    assert list(photo.numbers(Code.LensSpecification)[:2]) == pytest.approx(focal_range, rel=0.02)
    assert photo.text(Code.LensModel) == theirs.get("LensModel", "18.0-55.0 mm" * (name == "DNG.dng"))


@pytest.mark.parametrize("name", HEADERS)
def test_a_real_file_without_its_pixels_gets_one_line(real, tmp_path, name):
    done = command("merge", real / "metadata-only" / name, "-o", tmp_path / "a.png", "--fast")
    (line,) = done.stderr.splitlines()
    assert (done.returncode, list(tmp_path.iterdir())) == (1, [])
    assert name in line
    assert "truncated" in line or "cut short" in line


@needs("exiftool")
@pytest.mark.parametrize(
    ("name", "shot", "iso"),
    [
        ("canon_30d.cr2", ["Canon", "Canon EOS 30D", "EF-S18-55mm f/3.5-5.6"], 640),
        ("canon_s40_0101.crw", ["Canon", "Canon PowerShot S40", "7.1-21.3mm"], 50),
        ("nikon_d1.nef", ["NIKON CORPORATION", "NIKON D1", "20mm f/2.8"], 200),
    ],
)
def test_real_cameras_keep_their_names(real, tmp_path, name, shot, iso):
    fuse(read_burst(real / "single" / name), fast=True).save(tmp_path / "a.dng")
    assert (shot_of(tmp_path / "a.dng"), exiftool(tmp_path / "a.dng")["ISO"]) == (shot, iso)


def test_a_panasonic_file_that_ends_early_is_refused(tmp_path):
    sizes = directory((2, 3, 1, 1400), (3, 3, 1, 1000), (0x2D, 3, 1, 4), (0x118, 4, 1, 100))
    for size, is_cut in ((1_600_100, False), (1_500_000, True)):
        (tmp_path / "a.rw2").write_bytes((b"IIU\0\x08\0\0\0" + sizes).ljust(size, b"\0"))
        assert read_tags(tmp_path / "a.rw2").truncated == is_cut
    with pytest.raises(InputError, match="pixels are missing"):
        read_burst(tmp_path)


def test_a_dng_that_lists_too_few_tiles_is_refused(tmp_path):
    data = write_dng(tmp_path / "a.dng", np.ones((64, 96), "u2"), integers(50717, 9), tile=(32, 32)).read_bytes()
    entry = struct.pack("<HHI", Code.TileOffsets, LONG, 6)
    (tmp_path / "a.dng").write_bytes(data.replace(entry, struct.pack("<HHI", Code.TileOffsets, LONG, 2)))
    with pytest.raises(InputError, match="pixels are missing"):
        read_burst(tmp_path)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_no_result_holds_what_is_not_a_number(value):
    image = fuse(photograph(leaves((64, 64))).burst, fast=True)
    image.camera_rgb[2, 63, 63] = value
    with pytest.raises(InputError, match="not numbers"):
        replace(image)
