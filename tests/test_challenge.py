import json
import shutil
import zipfile

import numpy as np
import pytest
import tifffile
from conftest import invoke
from hypothesis import given
from hypothesis import strategies as st

from burstfuse import InputError, OutputError, burst_from_arrays
from burstfuse.challenge.layout import quantise
from burstfuse.challenge.look import Look, load_look
from burstfuse.challenge.predict import predict_scene
from burstfuse.challenge.score import score_pair
from burstfuse.core.cfa import parse_cfa, tile_pattern
from burstfuse.core.colour import decode_srgb, encode_srgb
from burstfuse.core.symmetry import TURNS
from burstfuse.restore.network import Network

MIXING = np.array([[1.3, -0.2, -0.1], [-0.1, 1.2, -0.1], [0, -0.2, 1.2]])


def secret_look(linear):
    mixed = np.maximum(3 * linear @ MIXING.T, 0)
    return (mixed / (1 + mixed)) ** 0.6


def mean_psnr(results, truth):
    return json.loads(invoke("score", results, truth, "--json"))["psnr"]


def test_an_unknown_look_is_learned_and_carries_over_to_other_scenes(tmp_path):
    for name, seed in (("train", 1), ("test", 2)):
        invoke("simulate", "-o", tmp_path / name, "--count", 3, "--size", "192x256", "--seed", seed)
        for path in (tmp_path / name).glob("*-gt.tif"):
            tifffile.imwrite(
                path, secret_look(decode_srgb(tifffile.imread(path))).astype(np.float32), photometric="rgb"
            )
    invoke("calibrate", tmp_path / "train", "-o", tmp_path / "look.json")
    colours = np.random.default_rng(0).uniform(0.7, 1.3, (1, 200, 3)) * np.geomspace(0.03, 0.5, 200)[:, None]
    error = load_look(tmp_path / "look.json").apply(colours.astype(np.float32)) - secret_look(colours)
    assert np.abs(error).mean() < 0.7 / 255
    invoke("predict", tmp_path / "test", "-o", tmp_path / "plain")
    invoke("predict", tmp_path / "test", "-o", tmp_path / "fitted", "--look", tmp_path / "look.json")
    assert mean_psnr(tmp_path / "fitted", tmp_path / "test") > max(
        mean_psnr(tmp_path / "plain", tmp_path / "test") + 8, 33
    )


@given(st.floats(0.5, 4), st.integers(0, 99))
def test_a_look_inverts(gain, seed):
    look, rgb = Look(gain=gain, matrix=MIXING), np.random.default_rng(seed).uniform(0.05, 0.15, (4, 4, 3)).astype("f4")
    assert look.apply(rgb) == pytest.approx(encode_srgb(gain * rgb @ MIXING.T), abs=1e-4)
    assert look.invert(look.apply(rgb)) == pytest.approx(rgb, rel=1e-4)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_look_of_version_1_opens(tmp_path, encoding):
    text = '{"version": 1, "gain": 2, "matrix": [[1, 0, 0], [0, 1, 0], [0, 0, 1]],\r\n"curve": [0, 0.25, 1]}'
    (tmp_path / "look.json").write_text(text, encoding)
    grey = np.full((1, 1, 3), 0.5**2.4 / 2, np.float32)
    assert load_look(tmp_path / "look.json").apply(grey) == pytest.approx(0.25, abs=1e-5)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"version": 2}, "version 2"),
        ({"gain": -1}, "gain"),
        ({"matrix": [[1]]}, "matrix"),
        ({"curve": [1, 0]}, "curve"),
    ],
)
def test_a_broken_look_is_named(tmp_path, change, cause):
    Look().save(path := tmp_path / "look.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(InputError, match=f"look.json .*{cause}"):
        load_look(path)


def test_a_submission_is_a_flat_zip_of_8_bit_rgb(scenes, tmp_path):
    invoke("predict", scenes, "-o", tmp_path / "a.zip")
    with zipfile.ZipFile(tmp_path / "a.zip") as archive:
        assert archive.namelist() == [f"Scene-00{number}-out.tif" for number in range(4)]
        archive.extractall(tmp_path / "loose")
    result = tifffile.imread(tmp_path / "loose" / "Scene-000-out.tif")
    assert (result.dtype, result.shape) == (np.uint8, (64, 96, 3))
    assert mean_psnr(tmp_path / "a.zip", scenes) == mean_psnr(tmp_path / "loose", scenes) > 30
    invoke("predict", scenes, "-o", tmp_path / "ensemble", "--ensemble")
    assert mean_psnr(tmp_path / "ensemble", scenes) > mean_psnr(tmp_path / "loose", scenes)
    with pytest.raises(OutputError, match="--force"):
        invoke("predict", scenes, "-o", tmp_path / "loose")


def test_the_ensemble_shows_a_mosaic_network_only_grbg():
    colours = tile_pattern(parse_cfa("GRBG"), 32, 48)[0]
    ramp = np.linspace(0, 0.1, 32 * 48, dtype=np.float32).reshape(32, 48)
    burst = burst_from_arrays(np.stack([0.3 * colours + ramp] * 9), cfa="GRBG")

    def run(mosaics):
        assert np.array_equal((mosaics[0] + 0.01) // 0.3, tile_pattern(parse_cfa("GRBG"), *mosaics.shape[1:])[0])
        return mosaics[:3]

    network = Network(name="copy", reads="mosaics", run=run)
    once, eight = (predict_scene(burst, network, Look(), ensemble=flag).astype(int) for flag in (False, True))
    assert np.abs(once - eight).max() <= 1


@pytest.mark.parametrize("turn", TURNS)
def test_turning_cells_equals_turning_pixels(turn):
    def cells(image):
        return image.reshape(len(image) // 2, 2, -1, 2).transpose(0, 2, 1, 3).reshape(len(image) // 2, -1, 4)

    image = np.arange(24).reshape(4, 6)
    assert np.array_equal(turn.apply_to_cells(cells(image), 1), cells(turn.apply(image)))
    assert np.array_equal(turn.inverse.apply(turn.apply(image)), image)


def test_the_score_by_its_definition():
    assert quantise(np.float32([-1, 0.999, 1, 2, 0.5])).tolist() == [0, 254, 255, 255, 127]
    truth = np.full((16, 16, 3), 10, np.uint8)
    score = score_pair("a", truth + 5, truth)
    assert score.psnr == pytest.approx(20 * np.log10(255 / 5))
    for found, span in ((score.ssim, 510), (score.ssim_range_1, 255)):
        assert found == pytest.approx((2 * 10 * 15 + (0.01 * span) ** 2) / (10**2 + 15**2 + (0.01 * span) ** 2))


def test_scoring_needs_every_result_at_its_size(scenes, tmp_path):
    for path in scenes.glob("*-gt.tif"):
        tifffile.imwrite(tmp_path / path.name.replace("gt", "out"), quantise(tifffile.imread(path)))
    invoke("score", tmp_path, scenes, "-o", tmp_path / "scores.txt")
    assert (tmp_path / "scores.txt").read_text() == "PSNR: 100.0\nSSIM: 1.0\nScore: 100.0\nDEVICE: CPU"
    tifffile.imwrite(tmp_path / "Scene-002-out.tif", np.zeros((64, 64, 3), np.uint8))
    with pytest.raises(InputError, match=r"Scene-002-out\.tif is 64x64"):
        invoke("score", tmp_path, scenes)
    (tmp_path / "Scene-002-out.tif").unlink()
    with pytest.raises(InputError, match=r"lacks Scene-002-out\.tif"):
        invoke("score", tmp_path, scenes)


def test_broken_scenes_are_named_and_leave_no_submission(scenes, tmp_path):
    folder = shutil.copytree(scenes, tmp_path / "scenes")
    for number in range(4):
        shutil.copy(scenes / f"Scene-00{(number + 1) % 4}-gt.tif", folder / f"Scene-00{number}-gt.tif")
    with pytest.raises(InputError, match="does not follow its frames"):
        invoke("calibrate", folder, "-o", tmp_path / "look.json")
    (frame := folder / "Scene-003-in-4.tif").write_bytes(frame.read_bytes()[:999])
    with pytest.raises(InputError, match=r"Scene-003-in-4\.tif is truncated"):
        invoke("predict", folder, "-o", tmp_path / "a.zip")
    frame.unlink()
    with pytest.raises(InputError, match=r"Scene-003-in-4\.tif is missing"):
        invoke("predict", folder, "-o", tmp_path / "a.zip")
    assert list(tmp_path.iterdir()) == [folder]
