import json
import shutil
import zipfile

import numpy as np
import pytest
import tifffile
from conftest import command, invoke, leaves
from skimage.color import rgb2gray
from skimage.metrics import peak_signal_noise_ratio, structural_similarity
from typer.testing import CliRunner

from burstfuse import InputError
from burstfuse.challenge.layout import quantise, tiff_bytes
from burstfuse.challenge.score import score_pair
from burstfuse.cli import app


@pytest.fixture(scope="module")
def results(scenes, tmp_path_factory):
    invoke("predict", scenes, "-o", folder := tmp_path_factory.mktemp("results"), "--fast")
    return folder


def figures(*arguments):
    return json.loads(invoke("score", *arguments, "--json"))


def zipped(path, results, pattern, *extras):
    with zipfile.ZipFile(path, "w") as archive:
        for result in sorted(results.iterdir()):
            archive.write(result, pattern.format(result.name))
        for name in extras:
            archive.writestr(name, b"other")
    return path


@pytest.mark.parametrize(("shape", "noise"), [((7, 7), 0.02), ((61, 98), 0.005), ((64, 40), 0.3)])
def test_the_score_equals_scikit_images(shape, noise):
    truth = leaves()[: shape[0], : shape[1]]
    result, truth = quantise(truth + np.random.default_rng(0).normal(0, noise, truth.shape)), quantise(truth)
    score = score_pair("a", result, truth)
    theirs = [structural_similarity(rgb2gray(truth), rgb2gray(result), data_range=span) for span in (2, 1)]
    assert [score.ssim, score.ssim_range_1] == pytest.approx(theirs, abs=1e-10)
    assert score.psnr == pytest.approx(peak_signal_noise_ratio(truth, result), abs=1e-10)


def test_scoring_imports_neither_scikit_image_nor_scipy(scenes, results, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    done = command("score", results, scenes)
    assert done.returncode == 0
    assert "tifffile" in done.stderr
    assert "skimage" not in done.stderr
    assert "scipy.ndimage" not in done.stderr


@pytest.mark.parametrize(
    ("pattern", "extras", "note"),
    [
        ("results/{}", (), ""),
        ("results\\{}", (), ""),
        ("{}", ("readme.txt", "__MACOSX/._Scene-000-out.tif"), ""),
        ("results/{}", ("__MACOSX/results/._Scene-000-out.tif",), "__MACOSX lies beside"),
        ("{}", ("Scene-009-out.tif",), "Scene-009-out.tif has no ground truth"),
        ("{}f", (), "would not find Scene-000-out.tiff"),
    ],
)
def test_an_odd_zip_scores_as_a_clean_one_and_says_where_the_kit_would_not(
    scenes, results, tmp_path, pattern, extras, note
):
    path = zipped(tmp_path / "a.zip", results, pattern, *extras)
    done = CliRunner().invoke(app, ["score", str(path), str(scenes), "--json"], catch_exceptions=False)
    assert json.loads(done.stdout) == figures(results, scenes)
    assert note in done.stderr if note else not done.stderr


def test_one_folder_is_entered_but_no_choice_is_made_among_two(scenes, results, tmp_path):
    shutil.copytree(results, tmp_path / "res" / "mine")
    shutil.copytree(scenes, tmp_path / "ref" / "gt")
    mean = figures(tmp_path / "res", tmp_path / "ref", "-o", tmp_path / "scores.txt")
    assert mean == figures(results, scenes)
    lines = [f"PSNR: {mean['psnr']}", f"SSIM: {mean['ssim']}", f"Score: {mean['psnr']}", "DEVICE: CPU"]
    assert (tmp_path / "scores.txt").read_text().split("\n") == lines
    shutil.copytree(results, tmp_path / "res" / "older")
    with pytest.raises(InputError, match="both mine and older"):
        figures(tmp_path / "res", scenes)
    with pytest.raises(InputError, match="lacks Scene-000"):
        figures(zipped(tmp_path / "deep.zip", results, "a/b/{}"), scenes)


def test_float_results_are_refused_unless_they_are_meant(scenes, results, tmp_path):
    invoke("predict", scenes, "-o", tmp_path, "--fast", "--float")
    image = tifffile.imread(first := tmp_path / "Scene-000-out.tif")
    assert image.dtype == np.float32
    assert len(np.unique(image)) > 256
    with pytest.raises(InputError, match=r"float32, which the 2025 scorer.*--float"):
        figures(tmp_path, scenes)
    assert figures(tmp_path, scenes, "--float") == figures(results, scenes)
    first.write_bytes(tiff_bytes(255 * image))
    with pytest.raises(InputError, match="white is 1"):
        figures(tmp_path, scenes, "--float")


@pytest.mark.parametrize("peak", [1, 50])
def test_the_mu_law_and_the_border_by_their_definitions(tmp_path, peak):
    truth = np.full((32, 40, 3), 0.001 * peak, np.float32)
    result = np.pad(2 * truth[2:-2, 2:-2], ((2, 2), (2, 2), (0, 0)), constant_values=1)
    truth[9, 9, 0] = result[9, 9, 0] = peak
    for role, image in (("gt", truth), ("out", result)):
        (tmp_path / f"Scene-000-{role}.tif").write_bytes(tiff_bytes(image))
    error = np.log(11 / 6) / np.log(5001) * (1 - 1 / (28 * 36 * 3)) ** 0.5
    assert figures(tmp_path, tmp_path, "--mu", 5000, "--border", 2)["mu_psnr"] == pytest.approx(-20 * np.log10(error))
    assert figures(tmp_path, tmp_path, "--mu", 5000, "--border", 1)["mu_psnr"] < -20 * np.log10(error) - 3
    with pytest.raises(InputError, match="--border 13 leaves too little"):
        figures(tmp_path, tmp_path, "--float", "--border", 13)
