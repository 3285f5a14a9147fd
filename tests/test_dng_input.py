"""What the DNG specification lets a file ask for."""

import struct

import numpy as np
import pytest
import tifffile
from conftest import CLEAN, invoke, leaves, photograph, stored_radiance
from dngs import CAMERA, MOSAIC, blob, fractions, integers, opcodes, stored_tags, write_dng

from burstfuse import Finish, InputError, burst_from_arrays, fuse, read_burst
from burstfuse.card.batch import plan_jobs
from burstfuse.core.colour import SRGB_TO_XYZ, XYZ_TO_SRGB
from burstfuse.core.tags import Code

RANDOM = np.random.default_rng(0).integers(300, 4000, (64, 96, 3), np.uint16)
GREY = np.full((64, 96), 2000, np.uint16)
LEVELS = integers(Code.BlackLevel, 1000), integers(Code.WhiteLevel, 5000)


def frame_of(tmp_path, values, *tags, **options):
    return read_burst(write_dng(tmp_path / "a.dng", values, *tags, **options)).frames[0]


def listing(code, *entries):
    return blob(code, opcodes(code, *entries).values)


def area(top=0, left=0, bottom=0, right=0, plane=0, planes=1, pitch=1):
    return struct.pack(">8I", top, left, bottom, right, plane, planes, pitch, pitch)


@pytest.mark.parametrize("mosaic", [True, False])
@pytest.mark.parametrize(
    ("dtype", "options"),
    [
        ("f4", {}),
        ("f4", {"byteorder": ">"}),
        ("f2", {"compression": 8, "predictor": 3, "tile": (32, 48)}),
        ("f4", {"compression": 8, "predictor": 34894}),
        ("u2", {"compression": 8}),
        ("u2", {"compression": 52546, "compressionargs": {"lossless": True}, "tile": (48, 64)}),
    ],
)
def test_float_and_jpeg_xl_samples_are_exact(tmp_path, mosaic, dtype, options):
    values = RANDOM[..., 0] if mosaic else RANDOM
    values = (values if dtype == "u2" else (values - 400.0) / 4096).astype(dtype)
    framing = integers(Code.ActiveArea, 3, 5, 63, 95), integers(Code.DefaultCropOrigin, 4, 2)
    framing += integers(Code.DefaultCropSize, 80, 50), integers(Code.Orientation, 6)
    frame = frame_of(tmp_path, values, *framing, **options)
    assert np.array_equal(frame.samples, np.atleast_3d(values[3:63, 5:95]).transpose(2, 0, 1))
    assert frame.white_dn == (65535 if dtype == "u2" else 1)
    assert (frame.camera.crop, frame.camera.orientation) == ((2, 4, 50, 80), 6)


def test_an_interleaved_and_linearised_mosaic(tmp_path):
    codes = RANDOM[:63, :95, 0] // 16
    blocks = np.block([[codes[y::2, x::2] for x in (0, 1)] for y in (0, 1)])
    tags = integers(Code.RowInterleaveFactor, 2), integers(Code.ColumnInterleaveFactor, 2)
    table = Code.LinearizationTable, "H", 256, [value**2 for value in range(256)]
    frame = frame_of(tmp_path, blocks, *tags, table, compression=52546, compressionargs={"lossless": True})
    assert np.array_equal(frame.samples[0], codes**2)


def test_float_samples_that_are_no_numbers_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"a\.dng holds NaN"):
        frame_of(tmp_path, np.where(RANDOM.max() == RANDOM, np.nan, 0.5).astype("f4"))


def test_a_card_of_float_files_is_split_at_a_new_scene(tmp_path):
    for index in range(6):
        write_dng(tmp_path / f"{index}.dng", leaves((128, 192), index // 3))
    assert [job.count for job in plan_jobs(tmp_path, tmp_path / "out", "dng")] == [3, 3]


@pytest.mark.parametrize("kind", ["linear", "mosaic", "int16"])
def test_our_own_dngs_merge_again_and_look_the_same(tmp_path, kind):
    for seed in (0, 1):
        image = fuse(photograph(leaves(), (1, 0.125), noise=CLEAN, seed=seed).burst)
        image.save(tmp_path / f"{seed}.dng", Finish(dng=kind))
    again = fuse(read_burst(tmp_path), reference=1)
    assert len(again.analysis.used) == 2
    assert again.camera_rgb.mean() * image.headroom == pytest.approx(image.camera_rgb.mean(), rel=0.01)
    assert again.display_srgb().mean() == pytest.approx(image.display_srgb().mean(), abs=1.5)
    again.save(tmp_path / "again.dng", Finish(dng=kind))
    first, second = stored_tags(tmp_path / "1.dng"), stored_tags(tmp_path / "again.dng")
    for code in (Code.BaselineExposure, Code.BaselineExposureOffset, Code.ShadowScale):
        assert second.get(code, 0) == pytest.approx(first.get(code, 0), abs=1e-3)
    assert second[Code.ExifIFD]["ExposureBiasValue"] == pytest.approx(
        first[Code.ExifIFD]["ExposureBiasValue"], rel=1e-3
    )


def test_an_earlier_merge_that_a_shell_lists_among_its_frames_is_refused(card):
    invoke("merge", card, "-o", card / "out.dng", "--dng", "mosaic")
    with pytest.raises(InputError, match=r"out\.dng is an earlier merge"):
        read_burst(sorted(card.iterdir()))


@pytest.mark.parametrize(("dtype", "linked"), [("u2", "below"), ("f4", "below"), ("u2", "in a chain")])
def test_every_raw_frame_of_a_file_is_used(tmp_path, dtype, linked):
    frames = photograph(leaves(), (1, 0.25, 4), noise=CLEAN).burst.frames
    raw = [*MOSAIC, integers(Code.BlackLevel, 512), integers(Code.WhiteLevel, 16383)]
    with tifffile.TiffWriter(tmp_path / "a.dng") as file:
        count = 3 if linked == "below" else None
        file.write(np.zeros((32, 48, 3), "u1"), subfiletype=1, subifds=count, extratags=CAMERA, metadata=None)
        for frame in frames:
            file.write(frame.samples[0].astype(dtype), photometric="cfa", subfiletype=0, extratags=raw, metadata=None)
    burst = read_burst(tmp_path)
    assert np.array_equal([it.samples for it in burst.frames], [it.samples for it in frames])
    exposures = [it.exposure for it in fuse(burst, reference=0).analysis.frames]
    assert exposures == pytest.approx([1, 0.25, 4], rel=0.01)
    (tmp_path / "b.dng").write_bytes((tmp_path / "a.dng").read_bytes())
    assert "from 3 of 3 frames.\n2 merged" in invoke("batch", tmp_path, "-o", tmp_path / "out", "--no-singles")


WARM_MATRIX = np.array([[0.9, -0.3, 0.0], [-0.4, 1.2, 0.3], [-0.05, 0.1, 0.8]])
COOL_MATRIX = np.array([[0.7, -0.15, -0.06], [-0.5, 1.3, 0.2], [-0.1, 0.2, 0.6]])
BRADFORD = np.array([[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]])


@pytest.mark.parametrize("stated", ["neutral", "xy", "wb"])
@pytest.mark.parametrize(
    ("kelvin", "x", "y"), [(2856, 0.44757, 0.40745), (4000, 0.3805, 0.3768), (6500, 0.3127, 0.329)]
)
def test_two_matrices_are_interpolated_for_the_light(tmp_path, kelvin, x, y, stated):
    share, white = (1 / kelvin - 1 / 6500) / (1 / 2850 - 1 / 6500), np.array([x, y, 1 - x - y]) / y
    balance = np.array([1.1, 1, 0.9])
    to_camera = balance[:, None] * (share * WARM_MATRIX + (1 - share) * COOL_MATRIX)
    neutral = to_camera @ white / (to_camera @ white)[1]
    tags = [fractions(50721, WARM_MATRIX), fractions(50722, COOL_MATRIX), integers(50778, 17), integers(50779, 21)]
    tags += [fractions(Code.AnalogBalance, balance)]
    tags += {"neutral": [fractions(50728, neutral)], "xy": [fractions(50729, (x, y))], "wb": []}[stated]
    path = write_dng(tmp_path / "a.dng", GREY, *tags, without=[50728] * (stated == "xy"))
    burst = read_burst(path, wb=1 / neutral[::2] if stated == "wb" else None)
    colour, cones = burst.frames[0].camera.colour, (BRADFORD @ SRGB_TO_XYZ.sum(1)) / (BRADFORD @ white)
    expected = XYZ_TO_SRGB @ np.linalg.inv(BRADFORD) @ np.diag(cones) @ BRADFORD @ np.linalg.inv(to_camera)
    assert (colour.neutral, burst.notes) == (pytest.approx(neutral, abs=0.002), ())
    assert colour.camera_to_srgb == pytest.approx(expected / (expected @ neutral)[1], abs=0.01)


def test_each_colour_has_its_own_white_level(tmp_path):
    whites = np.array([3000, 5000, 4000])
    values = np.rint(1000 + leaves((64, 96)) * (whites - 1000)).astype("u2")
    tags = integers(Code.BlackLevel, 1000, 1000, 1000), integers(Code.WhiteLevel, *whites)
    burst = read_burst(write_dng(tmp_path / "a.dng", values, *tags))
    assert fuse(burst).linear_srgb().mean((0, 1)) == pytest.approx(leaves((64, 96)).mean((0, 1)), rel=0.01)
    for it in (burst, burst_from_arrays([GREY], cfa="GRBG", black=1000, white=whites)):
        assert (it.frames[0].white_dn, it.frames[0].stated_clip) == (5000, (0.5, 1, 0.75))


@pytest.mark.parametrize("kind", ["linear", "mosaic"])
def test_exposure_offset_shadows_and_black_rendering_are_carried_once(tmp_path, kind):
    tags = fractions(50730, 0.5), fractions(51109, 0.25), fractions(50739, 0.5), integers(51110, 1)
    for index, frame in enumerate(
        photograph(leaves(), (1, 1 / 8), noise=CLEAN, black_dn=1000, white_dn=5000).burst.frames
    ):
        write_dng(tmp_path / f"{index}.dng", frame.samples[0], *LEVELS, *tags)
    fuse(read_burst(tmp_path), reference=0).save(tmp_path / "out.dng", Finish(dng=kind))
    stored = stored_tags(tmp_path / "out.dng")
    assert stored[50730] + stored.get(51109, 0) == pytest.approx(3.75, abs=0.02)
    assert (stored[50739], stored[51110]) == (pytest.approx(0.5 / 8, rel=0.02), 1)


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize(("code", "extra", "kind"), [(52525, (), "f4"), (52544, (1, 2.0, 0.5, 4.0), "u2")])
def test_a_phones_gain_table_follows_the_crop_and_leaves_the_pixels_alone(tmp_path, order, code, extra, kind):
    layout, gains = "2I4dI5f" + "I3f" * bool(extra), np.arange(1, 25)
    header = struct.pack(order + layout, 2, 3, 1, 0.5, 0, 0, 4, 0.25, 0.5, 0.25, 0, 0, *extra)
    crop = integers(Code.DefaultCropOrigin, 24, 16), integers(Code.DefaultCropSize, 48, 32)
    table = blob(code, header + gains.astype(order + kind).tobytes())
    image = fuse(read_burst(write_dng(tmp_path / "a.dng", GREY, *LEVELS, *crop, table, byteorder=order)))
    image.save(tmp_path / "out.dng")
    stored = stored_tags(tmp_path / "out.dng")[code]
    assert struct.unpack_from("<" + layout, stored) == (2, 3, 2, 1, -0.5, -0.5, 4, 0.25, 0.5, 0.25, 0, 0, *extra)
    assert np.array_equal(np.frombuffer(stored[len(header) :], "<" + kind), gains)
    assert stored_radiance(tmp_path / "out.dng").mean() == pytest.approx(0.25, rel=0.01)
    with pytest.raises(InputError, match="damaged ProfileGainTableMap"):
        frame_of(tmp_path, GREY, blob(code, header), byteorder=order)


@pytest.mark.parametrize("mosaic", [True, False])
def test_non_square_pixels_and_the_users_crop(tmp_path, mosaic):
    ramp = np.rint(np.broadcast_to(np.linspace(1000, 4000, 96)[:, None], (64, 96, 3))).astype("u2")
    tags = fractions(Code.DefaultScale, (1, 2)), fractions(Code.DefaultUserCrop, (0.25, 0.5, 1, 1))
    tags += integers(Code.BlackLevel, 0), integers(Code.WhiteLevel, *[5000] * (1 if mosaic else 3))
    image = fuse(read_burst(write_dng(tmp_path / "a.dng", ramp[..., 0] if mosaic else ramp, *tags)))
    assert image.linear_srgb().shape == image.display_srgb().shape == (96, 48, 3)
    assert image.linear_srgb()[40, :, 1] == pytest.approx(ramp[0, 48:, 1] / 5000, abs=0.01)
    image.save(tmp_path / "out.dng")
    stored = stored_tags(tmp_path / "out.dng")
    assert (list(stored[Code.DefaultScale]), list(stored[Code.DefaultUserCrop])) == ([1, 2], [0.25, 0.5, 1, 1])
    assert fuse(read_burst(tmp_path / "out.dng")).linear_srgb().shape == (96, 48, 3)


DOUBLING_MAP = struct.pack(">2I4dIf", 1, 1, 1, 1, 0, 0, 1, 2)
SQUARING = struct.pack(">I3d", 2, 0, 0, 1)
RED, ALL, BOX = np.s_[::2, ::2], np.s_[:, :], np.s_[10:30, 20:50]


@pytest.mark.parametrize(
    ("code", "entries", "where", "signal"),
    [
        (Code.OpcodeList2, [(8, area() + SQUARING)], ALL, 1 / 16),
        (Code.OpcodeList2, [(8, area(0, 0, 64, 96, pitch=2) + SQUARING)], RED, 1 / 16),
        (Code.OpcodeList3, [(8, area(plane=0) + SQUARING)], RED, 1 / 16),
        (Code.OpcodeList1, [(8, area() + struct.pack(">I2d", 1, 200, 1.4))], ALL, 0.5),
        (Code.OpcodeList2, [(9, area(10, 20, 30, 50) + DOUBLING_MAP)], BOX, 0.5),
        (Code.OpcodeList2, [(9, area() + DOUBLING_MAP), (8, area() + struct.pack(">I2d", 1, 0.1, 1))], ALL, 0.6),
        (Code.OpcodeList2, [(7, area() + struct.pack(">IH", 1, 49151))], ALL, 0.75),
        (Code.OpcodeList2, [(10, area(10, 20, 30, 50) + struct.pack(">I20f", 20, *[0.1] * 20))], BOX, 0.35),
        (Code.OpcodeList2, [(13, area(10, 20, 30, 50) + struct.pack(">I30f", 30, *[3] * 30))], BOX, 0.75),
    ],
)
def test_curves_offsets_and_gains_act_on_their_area_alone(tmp_path, code, entries, where, signal):
    frame, expected = frame_of(tmp_path, GREY, *LEVELS, listing(code, *entries)), np.full(GREY.shape, 0.25)
    expected[where] = signal
    assert (frame.samples[0] - 1000) / frame.range_dn == pytest.approx(expected, abs=1e-4)
    assert frame.camera.lens.gains is None


def test_a_curve_moves_the_level_of_saturation(tmp_path):
    halving = listing(Code.OpcodeList2, (8, area(0, 0, 64, 96, pitch=2) + struct.pack(">I2d", 1, 0, 0.5)))
    assert frame_of(tmp_path, GREY, *LEVELS, halving).stated_clip == (0.5, 1, 1)


@pytest.mark.parametrize("options", [{}, {"compression": 8}])
def test_listed_bad_pixels_are_in_the_frames_own_coordinates(tmp_path, options):
    values = GREY.copy()
    values[40, 41] = 7
    points, boxes = [(10, 20), (0, 0), (500, 3), (10, 20)], [(30, 30, 32, 31), (63, 94, 99, 99)]
    listed = struct.pack(">3I16I", 0, 4, 2, *np.ravel(points), *np.ravel(boxes))
    tags = (
        integers(Code.ActiveArea, 2, 4, 64, 96),
        listing(Code.OpcodeList1, (5, listed), (4, struct.pack(">2I", 7, 0))),
    )
    sites = frame_of(tmp_path, values, *tags, **options).listed_defects
    assert sites.tolist() == [[8, 16], [28, 26], [29, 26], [38, 37], [61, 90], [61, 91]]


@pytest.mark.parametrize(
    "entry", [(4, struct.pack(">2I", 2000, 0)), (5, struct.pack(">7I", 0, 0, 1, 0, 0, 10**9, 10**9))]
)
def test_a_list_of_nearly_all_pixels_is_not_believed(tmp_path, entry):
    burst = read_burst(write_dng(tmp_path / "a.dng", GREY, listing(Code.OpcodeList1, entry)))
    assert burst.frames[0].listed_defects.shape == (0, 2)
    assert "too many bad pixels" in burst.notes[0]
