"""Faults that users of other mergers report: clipping, black levels and exposure."""

from dataclasses import replace

import cv2
import numpy as np
import OpenEXR
import pytest
import tifffile
from conftest import (
    BRACKET,
    CLEAN,
    HANDHELD,
    NOISY,
    WARM,
    flat,
    leaves,
    photograph,
    psnr,
    ramp,
    stored_radiance,
    through_files,
    with_frames,
)

from burstfuse import Finish, fuse
from burstfuse.calibrate.noise import NoiseModel
from burstfuse.core.burst import Exif
from burstfuse.core.tags import LONG, RATIONAL, SHORT, SRATIONAL, Code, Tag, fraction_tag
from burstfuse.simulate import SensorSpec, Shoot, shoot


def test_a_noisy_plateau_below_the_stated_white_leaves_grey_grey():
    burst, rng = photograph(ramp(0.02, 3), BRACKET, noise=CLEAN, colour=WARM).burst, np.random.default_rng(0)
    cut = [np.minimum(it.samples, rng.normal(13500, 12, it.samples.shape)).astype(np.uint16) for it in burst.frames]
    frames = tuple(replace(frame, samples=samples) for frame, samples in zip(burst.frames, cut, strict=True))
    result = fuse(replace(burst, frames=frames)).linear_srgb().mean(0)[4:-4]
    assert result / result[:, 1:2] == pytest.approx(1, abs=0.015)


def test_a_light_that_every_frame_clips_is_white_in_every_format(tmp_path):
    image = fuse(photograph(cv2.circle(0.2 * leaves(), (128, 96), 30, (50, 50, 50), -1), BRACKET, colour=WARM).burst)
    for name in ("a.exr", "a.tif", "a.jpg", "a.png", "linear.dng", "int16.dng", "mosaic.dng"):
        image.save(tmp_path / name, Finish(dng=name[:-4] if name.endswith("dng") else "linear"))
    with OpenEXR.File(str(tmp_path / "a.exr")) as file:
        centres = [file.channels()["RGB"].pixels[96, 128].copy(), tifffile.imread(tmp_path / "a.tif")[96, 128]]
    centres += [cv2.imread(str(tmp_path / name))[96, 128] for name in ("a.jpg", "a.png")]
    centres += [stored_radiance(tmp_path / name)[96, 128] / WARM.neutral for name in ("linear.dng", "int16.dng")]
    centres.append(stored_radiance(tmp_path / "mosaic.dng")[[96, 96, 97], [128, 129, 129]] / WARM.neutral)
    for centre in centres:
        assert centre / centre[1] == pytest.approx(1, abs=0.01)


def test_a_moving_lamp_that_only_the_long_frame_clips_keeps_its_colour_at_the_strongest_denoising():
    shots = [
        photograph(
            cv2.circle(0.1 * leaves(), (100 + 6 * step, 96), 12, (0.7, 0.7, 0.7), -1), (1, 4), seed=step, colour=WARM
        )
        for step in range(4)
    ]
    burst = replace(shots[0].burst, frames=tuple(shot.burst.frames[step % 2] for step, shot in enumerate(shots)))
    result = fuse(burst, denoise=2).linear_srgb()
    assert result[90:102, 94:106] == pytest.approx(0.7, rel=0.06)
    assert result[84:108, 118:140].max() < 0.12


def test_small_orange_lights_stay_orange_where_only_red_clips():
    scene, spots = flat(0.01), [(y, x) for y in (20, 51, 90) for x in (20, 61, 100)]
    for y, x in spots:
        scene[y : y + 4, x : x + 4] = 3, 0.2, 0.03
    scene = cv2.GaussianBlur(scene, (0, 0), 0.6)
    result = fuse(photograph(scene, BRACKET, noise=CLEAN).burst).linear_srgb()
    for y, x in spots:
        red, green, _ = result[y - 3 : y + 7, x - 3 : x + 7].sum((0, 1))
        assert red / green == pytest.approx(49 / 4.2, rel=0.25)


def test_a_long_frame_that_never_clips_is_used_everywhere():
    simulation = photograph(ramp(0.002, 0.15), (1, 4), noise=NOISY)
    long_alone = replace(simulation.burst, frames=simulation.burst.frames[1:])
    errors = [
        np.square(rgb - simulation.camera_rgb).reshape(3, 96, 4, 96).mean((0, 1, 3))
        for rgb in (fuse(simulation.burst, denoise=0).camera_rgb, fuse(long_alone, denoise=0).camera_rgb / 4)
    ]
    assert (errors[0] < errors[1]).all()


def test_bit_depth_and_black_level_do_not_change_the_result(tmp_path):
    means = []
    for bits, black in ((10, 64), (12, 512), (14, 2048)):
        frames = photograph(colour=WARM, black_dn=black, white_dn=2**bits - 1).burst.frames
        means.append(fuse(through_files(tmp_path / str(bits), frames)).linear_srgb().mean((0, 1)))
    assert np.array(means) / leaves().mean((0, 1)) == pytest.approx(1, abs=0.005)


@pytest.mark.parametrize("kind", ["sites", "fraction", "four by four", "rows", "short", "long"])
def test_black_levels_leave_deep_shadows_neutral(tmp_path, kind):
    quiet, rng = NoiseModel(shot=1e-5, read_variance=4e-8), np.random.default_rng(0)
    frames, tags = list(photograph(flat(0.002), noise=quiet, colour=WARM, black_dn=63.75).burst.frames), []
    if kind == "sites":
        for index, frame in enumerate(frames):
            extra = rng.integers(0, 30, (1, 2, 2), np.uint16)
            frames[index] = replace(
                frame, samples=frame.samples + np.tile(extra, (64, 64)), black_dn=frame.black_dn + extra
            )
    elif kind in ("four by four", "rows"):
        extra = rng.integers(0, 30, (4, 4) if kind == "four by four" else (128, 1), np.uint16)
        frames = [replace(it, samples=it.samples + np.tile(extra, 128 // np.array(extra.shape))) for it in frames]
        tags = [fraction_tag(Code.BlackLevelDeltaV, extra, SRATIONAL)]
        if kind == "four by four":
            tags = [Tag(Code.BlackLevelRepeatDim, SHORT, (4, 4)), fraction_tag(Code.BlackLevel, 63.75 + extra)]
    elif kind != "fraction":
        frames = photograph(flat(0.002), noise=quiet, colour=WARM, black_dn=64).burst.frames
        tags = [Tag(Code.BlackLevel, SHORT if kind == "short" else LONG, (64,) * 4)]
    result = fuse(through_files(tmp_path, frames, *tags)).linear_srgb()
    assert result.mean((0, 1)) == pytest.approx(0.002, rel=0.01)
    assert result.std((0, 1)).max() < 1e-4


def test_a_ramp_of_two_counts_does_not_band_in_the_dng(tmp_path):
    scene = flat(1, (96, 256)) * np.linspace(0, 2 / 15871, 256, dtype=np.float32)[:, None]
    fuse(photograph(scene, (1,) * 8, noise=NoiseModel(shot=0, read_variance=4e-9)).burst).save(tmp_path / "a.dng")
    stored = stored_radiance(tmp_path / "a.dng")[..., 1]
    assert len(np.unique(stored)) > 500
    assert np.abs(stored.mean(0) - scene[0, :, 1]).max() < 0.25 / 15871


def test_fourteen_stops_with_a_white_and_a_black_frame():
    scene = leaves((192, 384)) * np.geomspace(2**-8, 2**5, 384, dtype=np.float32)[:, None] + 2**-9
    simulation = photograph(scene, (1, 2**-22, 2**-5, 2**-3, 2**-1, 4, 16, 64, 2**14), noise=CLEAN)
    image = fuse(simulation.burst)
    assert [index for index, it in enumerate(image.analysis.frames) if it.dropped] == [1, 8]
    stops = np.abs(np.log2(image.camera_rgb[1].clip(1e-6) / simulation.camera_rgb[1]))
    assert np.median(stops.reshape(192, 8, 48), (0, 2)).max() < 0.05


def test_rounded_shutter_times_and_flicker_leave_no_step():
    settings = Shoot(exposures=(1 / 64, 1 / 256, 1 / 16), shutter_error=0.03, sensor=SensorSpec(noise=CLEAN))
    burst = shoot(scene := ramp(0.02, 3), settings, np.random.default_rng(0)).burst
    frames = tuple(replace(it, stated_exposure=1 / time) for it, time in zip(burst.frames, (60, 250, 15), strict=True))
    ratio = (fuse(replace(burst, frames=frames)).linear_srgb() / scene).mean((0, 2))[4:-4]
    assert np.abs(ratio - 1).max() < 0.005


@pytest.mark.parametrize("f_number", [(0, 1), (0, 0), None])
@pytest.mark.parametrize("timed", [True, False])
def test_a_manual_lens_or_no_exposure_tags_at_all(tmp_path, f_number, timed):
    burst = photograph(exposures=BRACKET).burst
    exif = Exif(photo=(Tag(Code.FNumber, RATIONAL, f_number),) if f_number else ())
    burst = with_frames(
        burst, camera=replace(burst.frames[0].camera, exif=exif), **({} if timed else {"exposure_s": None})
    )
    image = fuse(through_files(tmp_path, burst.frames), reference=0)
    assert [it.exposure for it in image.analysis.frames] == pytest.approx(BRACKET, rel=0.01)


def test_panorama_sets_shot_alike_come_out_alike(tmp_path):
    patches = []
    for name, sun in (("plain.dng", 0.1), ("sunny.dng", 100)):
        scene = cv2.circle(0.3 * leaves(), (200, 50), 25, (sun,) * 3, -1)
        scene[100:160, 20:80] = 0.18
        fuse(photograph(scene, BRACKET).burst).save(tmp_path / name)
        patches.append(tifffile.imread(tmp_path / name, series=1)[110:150, 30:70].mean(dtype=float))
    assert patches[0] == pytest.approx(patches[1], rel=0.01)


def test_a_wide_bracket_is_as_bright_as_its_middle_frame(tmp_path):
    burst = replace(photograph(leaves(), (1 / 16, 1, 16), reference=1).burst, reference=None)
    fuse(burst).save(tmp_path / "a.dng")
    assert stored_radiance(tmp_path / "a.dng").mean() == pytest.approx(leaves().mean(), rel=0.01)
    assert 80 < np.median(tifffile.imread(tmp_path / "a.dng")) < 170


@pytest.mark.parametrize("exposures", [(1, 1, 1), BRACKET, (1, 1, 4, 4), "by ISO"])
def test_every_kind_of_set_goes_through_the_same_command(tmp_path, exposures):
    simulation = photograph(exposures=BRACKET if exposures == "by ISO" else exposures, handling=HANDHELD)
    frames = simulation.burst.frames
    if exposures == "by ISO":
        frames = [replace(it, exposure_s=0.01, iso=400 * gain) for it, gain in zip(frames, BRACKET, strict=True)]
    image = fuse(through_files(tmp_path, frames), reference=0)
    assert not image.analysis.notes
    assert psnr(image.camera_rgb, simulation.camera_rgb) > 42
