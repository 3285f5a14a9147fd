import json

import cv2
import numpy as np
import pytest
import tifffile
from conftest import CLEAN, NOISY, flat, invoke, leaves, photograph, psnr

from burstfuse import InputError, OutputError, fuse, read_burst
from burstfuse.simulate import Optics, SensorSpec, Shoot, shoot
from burstfuse.simulate.dataset import SimulatedSet
from burstfuse.simulate.presets import varied


@pytest.mark.parametrize("level", [0.005, 0.05, 0.5])
def test_noise_is_poisson_gaussian(level):
    frame = photograph(flat(level, (256, 256)), (1,), noise=NOISY).burst.frames[0]
    signal = (frame.samples - 512.0) / frame.range_dn
    assert (signal.mean(), signal.var()) == pytest.approx((level, NOISY.variance(level)), rel=0.03)


def test_bad_pixels_and_fixed_pattern_stay_in_place():
    first, second = (it.samples for it in photograph(flat(0.2), (1, 1), bad_pixels=0.01).burst.frames)
    assert (first == 16383).sum() > 50
    assert np.array_equal(first == 16383, second == 16383)
    frames = photograph(flat(0), (1, 1), fixed_pattern=1.0).burst.frames
    assert np.corrcoef(*(it.samples.ravel() for it in frames))[0, 1] == pytest.approx(0.75, abs=0.08)


def test_shading_darkens_the_corners():
    truth = shoot(flat(0.5), Shoot(optics=Optics(shading=0.4)), np.random.default_rng(0)).camera_rgb
    assert (truth[1, 0, 0], truth[1, 64, 64]) == pytest.approx((0.3, 0.5), rel=0.01)


def test_the_ntire_preset_writes_the_official_layout_and_repeats(scenes, tmp_path):
    invoke("simulate", "-o", tmp_path / "same", "--count", 1, "--size", "64x96")
    invoke("simulate", "-o", tmp_path / "other", "--count", 1, "--size", "64x96", "--seed", 1)
    names = sorted(path.name for path in (tmp_path / "same").iterdir())
    assert names == ["Scene-000-gt.tif", *(f"Scene-000-in-{index}.tif" for index in range(9))]
    for name in names:
        assert (scenes / name).read_bytes() == (tmp_path / "same" / name).read_bytes()
        assert (scenes / name).read_bytes() != (tmp_path / "other" / name).read_bytes()
    truth, first = (tifffile.imread(scenes / name) for name in names[:2])
    assert (truth.shape, first.dtype) == ((64, 96, 3), np.float32)
    for (row, column), colour in {(0, 0): 1, (0, 1): 0, (1, 0): 2}.items():
        assert (
            np.corrcoef(first[row::2, column::2].ravel(), truth[row::2, column::2, colour].ravel() ** 2.2)[0, 1] > 0.98
        )
    with pytest.raises(OutputError, match="--force"):
        invoke("simulate", "-o", scenes)


def test_the_wide_preset_writes_bursts_that_merge_to_their_truth(tmp_path):
    cv2.imwrite(str(tmp_path / "photo.png"), (255 * leaves() ** 0.45).astype(np.uint8))
    invoke(
        "simulate", tmp_path / "photo.png", "-o", tmp_path / "set", "--preset", "wide", "--count", 3, "--size", "96x128"
    )
    for name in ("000", "001", "002"):
        reference = json.loads((tmp_path / "set" / f"{name}.json").read_text())["reference"]
        result = fuse(read_burst(tmp_path / "set" / name), reference=reference).linear_srgb()
        truth = tifffile.imread(tmp_path / "set" / f"{name}-truth.tif").clip(0)
        assert psnr(result / truth.max(), truth / truth.max()) > 22


def test_the_wide_preset_covers_real_cameras():
    bursts = [SimulatedSet(preset="wide", shape=(32, 32)).burst(number).burst for number in range(120)]
    assert len({burst.frames[0].cfa.tobytes() for burst in bursts}) == 6
    assert {1, 16} <= {len(burst.frames) for burst in bursts}
    assert len({burst.reference for burst in bursts}) > 4


def test_a_broken_scene_is_named(tmp_path):
    (tmp_path / "photo.jpg").write_bytes(b"not a picture")
    with pytest.raises(InputError, match=r"photo\.jpg cannot be read"):
        invoke("simulate", tmp_path, "-o", tmp_path / "set", "--count", 1)


def test_a_finer_scene_is_gathered_by_whole_pixels():
    settings = Shoot(exposures=(1, 1), fineness=2, sensor=SensorSpec(cfa="RGB", noise=CLEAN))
    shot = shoot(leaves((144, 208)), settings, np.random.default_rng(0), margin_px=4)
    assert np.allclose(shot.fine_rgb.reshape(3, 64, 2, 96, 2).mean((2, 4)), shot.camera_rgb, atol=1e-6)
    for frame in shot.burst.frames:
        assert psnr((frame.samples - 512.0) / frame.range_dn, shot.camera_rgb) > 50


def test_the_lens_filters_and_fringes():
    def through(scene, **optics):
        settings = Shoot(exposures=(1,), fineness=2, optics=Optics(**optics), sensor=SensorSpec(cfa="RGB", noise=CLEAN))
        return shoot(scene, settings, np.random.default_rng(0))

    stripes = flat(0.4) * (1 + np.arange(128) // 2 % 2)[:, None].astype(np.float32)
    assert through(stripes, low_pass_px=1).camera_rgb[..., 4:-4].std() < 0.01 * through(stripes).camera_rgb.std()
    red, green, _ = through(stripes, defocus_px=0.5).camera_rgb.std((1, 2))
    assert red < 0.5 * green
    spot = flat(0)
    spot[60:68, 106:114] = 0.5
    shot = through(spot, aberration_px=1)
    places = [(it * np.arange(64)).sum() / it.sum() for it in shot.burst.frames[0].samples[:, 26:38] - 512.0]
    assert np.diff(places) == pytest.approx([-0.5, -0.5], abs=0.1)
    assert np.allclose(shot.camera_rgb[0], shot.camera_rgb[2], atol=1e-4)


def test_the_varied_preset_draws_flaws_and_writes_truth_at_twice_the_size(tmp_path):
    drawn = [varied(np.random.default_rng(seed)) for seed in range(200)]
    for name in ("floor", "clip_spread", "green_imbalance", "autofocus_gain", "bad_clusters", "black_error"):
        assert 0 < sum(bool(getattr(it.sensor, name)) for it in drawn) < 100
    assert any(it.handling.sway_px for it in drawn)
    invoke("simulate", "-o", tmp_path / "set", "--preset", "varied", "--count", 4, "--size", "32x48")
    assert {tifffile.imread(path).shape for path in tmp_path.glob("set/*-truth-x2.tif")} == {(64, 96, 3)}
