"""Weights from other programs and for them: version 1 checkpoints, released files, and the code submission."""

import json
import os
import subprocess
import sys
import zlib

import numpy as np
import pytest
import torch
from conftest import invoke
from version1.seven import MOSAICS, NAMES, OUTPUTS, drawn_weights, write_checkpoint

from burstfuse import InputError, OutputError, load_model
from burstfuse.challenge.layout import find_scenes, stack_mosaics
from burstfuse.challenge.look import Look
from burstfuse.challenge.predict import predict_scene
from burstfuse.lab.budget import measure_budget
from burstfuse.lab.flop_counter import FlopCountAnalysis
from burstfuse.lab.networks import NETWORKS
from burstfuse.lab.released import released_names
from burstfuse.lab.weights import runnable

# The calls of the kit's test_demo.py, for each submission in turn, where burstfuse cannot be imported.
AS_THE_KIT = """
import os, sys, torch
sys.modules["burstfuse"] = None
mosaics = torch.load("mosaics.pt")
for folder in map(os.path.abspath, sys.argv[1:]):
    sys.path.insert(0, folder)
    from models.submission import Model as My_model
    model = torch.nn.DataParallel(My_model())
    model.load_state_dict(torch.load(folder + "/model_zoo/submission.pth", weights_only=True))
    with torch.no_grad():
        torch.save(model.eval()(mosaics), folder + "/answer.pt")
    sys.path.remove(folder)
    for name in [name for name in sys.modules if name.partition(".")[0] == "models"]:
        del sys.modules[name]
"""
WITH_NEIGHBOUR = """
from torch import nn
from submitted_parts import KERNEL

def net(bias):
    return nn.Conv2d(9, 3, KERNEL, padding="same", bias=bias)
"""


@pytest.fixture(scope="module")
def seven(tmp_path_factory):
    folder = tmp_path_factory.mktemp("seven")
    paths = {name: write_checkpoint(name, folder / f"{name}.safetensors") for name in NAMES}
    yield paths
    for path in paths.values():
        path.unlink()


def gave(name):
    with np.load(OUTPUTS) as outputs:
        assert outputs[name].std((1, 2)).min() > 1e-3
        return pytest.approx(outputs[name], abs=1e-3 * float(outputs[name].std((1, 2)).min()), rel=1e-4)


@pytest.mark.parametrize("name", NAMES)
def test_a_version_1_checkpoint_gives_what_it_gave(seven, name):
    assert load_model(seven[name], device="cpu").run(MOSAICS) == gave(name)


def test_submissions_of_mosaic_networks_need_only_pytorch_and_give_bgr(seven, tmp_path):
    for name, path in seven.items():
        invoke("package", path, "-o", tmp_path / name)
    (tmp_path / "code").mkdir()
    (tmp_path / "code" / "mine.py").write_text(WITH_NEIGHBOUR)
    (tmp_path / "code" / "submitted_parts.py").write_text("KERNEL = 1")
    (recipe := tmp_path / "code" / "mine.toml").write_text('network = "mine.py:net"\n[options]\nbias = false')
    torch.save({"weight": torch.eye(3, 9)[..., None, None]}, tmp_path / "mine.pth")
    invoke("package", tmp_path / "mine.pth", "--network", recipe, "-o", tmp_path / "own")
    (tmp_path / "code").rename(tmp_path / "gone")
    torch.save(torch.from_numpy(MOSAICS)[None], tmp_path / "mosaics.pt")
    line = [sys.executable, "-c", AS_THE_KIT, *NAMES, "own"]
    subprocess.run(line, cwd=tmp_path, check=True, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""})
    for name in NAMES:
        assert torch.load(tmp_path / name / "answer.pt")[0].flip(0).numpy() == gave(name)
        (tmp_path / name / "model_zoo" / "submission.pth").unlink()
    assert np.array_equal(torch.load(tmp_path / "own" / "answer.pt")[0], MOSAICS[2::-1])
    with pytest.raises(OutputError, match="--force"):
        invoke("package", "default", "-o", tmp_path / "own")


@pytest.mark.parametrize("name", ["default", "best"])
def test_a_submission_of_ours_gives_what_predict_gives_and_fvcore_counts_it(scenes, tmp_path, name):
    (look := Look.of_gamma(2)).save(tmp_path / "look.json")
    invoke("package", "default", *["--best"] * (name == "best"), "--look", tmp_path / "look.json", "-o", tmp_path)
    entry = tmp_path / "models" / "submission" / "__init__.py"
    exec(entry.read_text(), module := {"__file__": str(entry)})
    model = module["Model"]()
    model.load_state_dict(torch.load(tmp_path / "model_zoo" / "submission.pth", weights_only=True))
    flops = FlopCountAnalysis(torch.nn.DataParallel(model), torch.ones(1, 9, 768, 1536)).unsupported_ops_warnings(False)
    budget = measure_budget(name)
    assert (sum(it.numel() for it in model.parameters()), flops.total()) == (budget.parameters, budget.flops)
    burst = find_scenes(scenes)[0].read()
    with torch.no_grad():
        answer = model(torch.from_numpy(stack_mosaics(burst))[None])[0].flip(0).permute(1, 2, 0).numpy()
    # The shipped ONNX files round a little otherwise than PyTorch does.
    expected = predict_scene(burst, runnable(name, "cpu"), look, as_float=True)
    assert np.std(answer - expected) < (1e-6 if name == "default" else 0.5 / 255)


# The count and a checksum of each release's tensor names, as its code declares them; a few of those; its last layers.
RELEASED = {
    "unet": (36, 0x899FA0F0, {"decoder.2.2.bias": "up_path.2.conv_block.block.2.bias"}, ["last"]),
    "flowcnrdb": (
        1147,
        0x94E32C36,
        {
            "alignment.up.0.0.bias": "reg_model.unet.up.3.upsample.proj.bias",
            "fusion.1.13.layers.2.1.0.4.gain": "merge_model.blocks.13.blocks.2.1.block.5.gamma",
        },
        [],
    ),
    "sfhformer": (
        2074,
        0x60C4B61F,
        {"decoder.0.0.bias": "skip2.bias", "encoder.0.1.5.feed_forward.0.bias": "layer1.blocks.5.norm2.bias"},
        ["patch_unembed.proj.0", "copy0_conv"],
    ),
}


@pytest.mark.parametrize(("name", "key"), [("unet", "state_dict"), ("flowcnrdb", None), ("sfhformer", "params")])
def test_released_weights_make_the_round_trip_with_their_colour_order(tmp_path, name, key):
    count, checksum, examples, bgr_layers = RELEASED[name]
    names, weights = released_names(name), drawn_weights(name)
    assert (len(set(names.values())), zlib.crc32(" ".join(sorted(names.values())).encode())) == (count, checksum)
    assert examples.items() <= names.items()
    stored = {"module." * (name == "unet") + names[ours]: value for ours, value in weights.items()}
    torch.save({key: stored, "epoch": 5} if key else stored, path := tmp_path / "released.pth")
    (network := NETWORKS[name].build().eval()).load_state_dict(weights)
    with torch.no_grad():
        as_released = network(torch.from_numpy(MOSAICS)[None])[0]
    expected = as_released.flip(0) if bgr_layers else as_released
    assert load_model(path, device="cpu").run(MOSAICS) == pytest.approx(expected.numpy(), abs=1e-4)
    if name == "unet":
        assert json.loads(invoke("budget", path, "--json"))[0]["parameters"] == 7_700_931
    path.unlink()


class Trap:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_a_pth_file_runs_no_code_and_an_unusable_one_is_named(tmp_path):
    path, one = tmp_path / "a.pth", torch.ones(1)
    for stored, cause in (
        (Trap(tmp_path / "sprung"), "Python objects"),
        ([one], "no network's weights"),
        ({"weight": one}, "is not the released unet"),
        ({"down_path.0.block.0.weight": one}, "differs from the released unet in down_path.0.block.0.bias"),
        ({"weight": one / 0}, "NaN or infinite"),
    ):
        torch.save(stored, path)
        with pytest.raises(InputError, match=rf"a\.pth .*{cause}"):
            load_model(path)
    path.write_bytes(path.read_bytes()[:99])
    with pytest.raises(InputError, match="truncated"):
        load_model(path)
    assert not (tmp_path / "sprung").exists()
