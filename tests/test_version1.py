"""Files that commit c9b0cb2 wrote, and the outputs that it got from them; see version1/make.py."""

import json
import tarfile
from pathlib import Path

import numpy as np
import pytest
from conftest import photograph

from burstfuse import fuse, load_model
from burstfuse.challenge.look import load_look
from burstfuse.lab.recipe import load_recipe


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    folder = tmp_path_factory.mktemp("version1")
    with tarfile.open(Path(__file__).with_name("version1") / "files.tar.xz") as archive:
        for member in archive:
            (folder / member.name).write_bytes(archive.extractfile(member).read())
    return folder


@pytest.fixture(scope="module")
def outputs(old):
    with np.load(old / "outputs.npz") as arrays:
        return dict(arrays)


@pytest.mark.parametrize(("name", "key"), [("checkpoint.safetensors", "checkpoint"), ("network.onnx", "onnx")])
def test_a_network_gives_what_it_gave(old, outputs, name, key):
    network = load_model(old / name, device="cpu")
    assert outputs[key].std() > 0.1
    assert network.run(outputs["features"].astype(np.float32)) == pytest.approx(outputs[key], abs=1e-4)
    assert network.tiling == (16, 8)
    assert fuse(photograph().burst, model=network).camera_rgb.shape == (3, 192, 256)


def test_a_recipe_means_what_it_meant(old):
    def within(then, now):
        """Later releases may add settings."""
        return {key: within(then[key], now[key]) for key in then} if isinstance(then, dict) else now

    then = json.loads((old / "recipe.json").read_text())
    assert within(then, load_recipe(str(old / "recipe.toml")).model_dump(mode="json")) == then


def test_a_look_gives_what_it_gave(old, outputs):
    assert load_look(old / "look.json").apply(outputs["rgb"]) == pytest.approx(outputs["look"], abs=1e-5)
