from dataclasses import replace

import numpy as np
import onnx
import pytest
import tifffile
from conftest import CLEAN, HANDHELD, flat, leaves, photograph, psnr, stored_radiance, with_frames

from burstfuse import Box, Finish, Grid, InputError, Network, fuse, load_model, pipeline
from burstfuse.core.burst import Lens
from burstfuse.core.cfa import XTRANS_NAME, parse_cfa, tile_pattern
from burstfuse.core.tags import Code
from burstfuse.render.lens import gains_within, undistorted
from burstfuse.render.resample import resampled
from burstfuse.report.page import merge_section
from burstfuse.restore.network import SHIPPED, Tiling
from burstfuse.restore.roots import PAD_PX
from burstfuse.runtime.filters import block_means

SENSOR = (191, 255)
LENS = Lens(
    gains=np.linspace(1, 2, 75, dtype=np.float32).reshape(3, 5, 5),
    warp=np.tile([0.8, 0.1, 0, 0, 0.01, 0, 0.45, 0.5], (3, 1)),
)
UNSHARPENED = Finish(sharpen=0)


def with_camera(burst, **changes):
    return with_frames(burst, camera=replace(burst.frames[0].camera, **changes))


@pytest.fixture(scope="module")
def burst():
    return photograph(leaves(SENSOR), (1, 0.25, 4), HANDHELD, noise=CLEAN).burst


@pytest.mark.parametrize("lens", [Lens(), LENS])
@pytest.mark.parametrize("region", [Box(37, 51, 70, 90), Box(0, 0, 1, 1), Box(180, 250, 11, 5)])
def test_a_region_is_that_part_of_the_whole(burst, lens, region):
    whole = fuse(burst := with_camera(burst, lens=lens), fast=True)
    part = fuse(burst, analysis=whole.analysis, region=region, fast=True)
    assert (part.grid.origin, part.grid.shape) == (region[:2], region[2:])
    assert np.abs(part.camera_rgb - whole.camera_rgb[:, *region.slices]).max() < 0.005
    tones = whole.tone_map(UNSHARPENED)  # A region's outermost pixels have no neighbours to be sharpened by.
    assert np.abs(part.display_srgb(tones).astype(int) - whole.display_srgb(tones)[region.slices]).mean() < 0.5


@pytest.mark.parametrize("cfa", ["RGGB", XTRANS_NAME, "RGB"])
def test_a_preview_is_the_whole_reduced(cfa):
    burst = photograph(leaves(SENSOR), (1, 0.25, 4), HANDHELD, noise=CLEAN, cfa=cfa).burst
    whole = fuse(burst := with_camera(burst, crop=(8, 16, 160, 200), orientation=6), fast=True)
    small = fuse(burst, preview=4)
    assert (small.grid.scale, small.linear_srgb().shape) == (0.25, (50, 40, 3))
    assert psnr(small.linear_srgb(), np.maximum(block_means(whole.linear_srgb(), 4), 0)) > 33
    assert np.abs(whole.display_srgb(small.tone_map()).astype(int) - whole.display_srgb()).mean() < 5


def test_a_previews_blown_highlights_are_neutral():
    preview = fuse(photograph(flat(9), (1, 0.25), noise=CLEAN).burst, preview=4)
    assert np.ptp(preview.display_srgb(), axis=2).max() <= 1


def test_a_region_outside_the_crop_is_refused(burst):
    with pytest.raises(InputError, match="cropped off"):
        fuse(with_camera(burst, crop=(8, 8, 100, 100)), region=(0, 0, 8, 50))


@pytest.mark.parametrize("cfa", ["GRBG", XTRANS_NAME])
def test_a_regions_mosaic_keeps_each_pixels_colour(tmp_path, cfa):
    region = Box(13, 27, 96, 100)
    image = fuse(photograph(cfa=cfa).burst, region=region, fast=True)
    image.save(tmp_path / "a.dng", Finish(dng="mosaic"))
    colours = tile_pattern(parse_cfa(cfa), 192, 256)[:, *region.slices]
    with tifffile.TiffFile(tmp_path / "a.dng") as file:
        stated = np.frombuffer(bytes(file.pages.first.pages[0].tags[Code.CFAPattern].value), np.uint8)
    assert np.array_equal(tile_pattern(stated.reshape(image.cfa.shape), 96, 100), colours)
    expected = np.take_along_axis(image.camera_rgb, colours.astype(int), 0)[0] / image.headroom
    assert stored_radiance(tmp_path / "a.dng") == pytest.approx(expected, abs=2e-3)


def test_twice_the_scale_keeps_the_framing_in_every_output(burst, tmp_path):
    image = fuse(with_camera(burst, crop=(8, 16, 160, 200), user_crop=(0.1, 0.2, 0.6, 1), orientation=6), fast=True)
    grid = Grid.over(image.grid.box, SENSOR, 2)
    twice = replace(image, camera_rgb=image.camera_rgb.repeat(2, 1).repeat(2, 2), grid=grid)
    assert np.array_equal(twice.linear_srgb(), image.linear_srgb().repeat(2, 0).repeat(2, 1))
    tones = image.tone_map(replace(UNSHARPENED, grain=0))
    assert np.abs(twice.display_srgb(tones)[::2, ::2].astype(int) - image.display_srgb(tones)).max() <= 1
    for kind, origin in (("linear", (0, 0)), ("mosaic", (32, 16))):
        twice.save(path := tmp_path / f"{kind}.dng", Finish(dng=kind))
        with tifffile.TiffFile(path) as file:
            tags = file.pages.first.pages[0].tags
            assert (tags[Code.DefaultCropOrigin].value, tags[Code.DefaultCropSize].value) == (origin, (400, 320))
            edges = np.reshape(tags[Code.DefaultUserCrop].value, (4, 2))
        assert edges[:, 0] / edges[:, 1] == pytest.approx([0.1, 0.2, 0.6, 1])
    assert merge_section("twice", burst, twice, Finish()).count('alt="After"') == 2


def test_lens_corrections_do_not_depend_on_the_scale():
    coarse, fine = (Grid.over(Box(16, 32, 160, 192), SENSOR, scale) for scale in (1, 2))

    def corrected(grid):
        shading = gains_within(LENS.gains, grid, grid.box)
        return resampled(*undistorted(shading, grid, Box(48, 64, 96, 128), LENS.warp), inner)

    inner = Grid.over(Box(48, 64, 96, 128), SENSOR)
    # Half a pixel's error would give 7e-4.
    assert abs((corrected(fine) - corrected(coarse)).mean()) < 1e-4
    assert np.abs(corrected(fine) - corrected(coarse)).max() < 1e-3


def test_a_network_gets_the_margin_and_multiple_that_it_declares(monkeypatch):
    monkeypatch.setattr(pipeline, "TILE_PX", 64)
    shapes = []

    def run(features):
        shapes.append(features.shape[1:])
        return np.zeros((12, *features.shape[1:]), np.float32)

    network = Network(name="wide", reads="merge", run=run, tiling=Tiling(margin_px=40, cell_multiple=7))
    fuse(photograph(leaves((192, 192))).burst, model=network)
    # The middle tile has 64 + 2 x 48 pixels, which are 80 cells, and the features pad it.
    assert 0 <= max(shapes)[0] - (80 + PAD_PX) < 7
    assert not np.remainder(shapes, 7).any()


def test_an_onnx_file_declares_its_tiling(tmp_path):
    def declaring(tiling):
        model = onnx.load(SHIPPED)
        onnx.helper.set_model_props(model, {it.key: it.value for it in model.metadata_props} | tiling.metadata)
        onnx.save(model, tmp_path / "a.onnx")
        return load_model(tmp_path / "a.onnx")

    assert declaring(Tiling(48, 16)).tiling == (48, 16)
    for bad in (Tiling(-1, 8), Tiling(16, 0), Tiling(10**6, 8)):
        with pytest.raises(InputError, match="impossible margin"):
            declaring(bad)
