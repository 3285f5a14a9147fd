"""What needs an NVIDIA GPU."""

import numpy as np
import pytest
import torch
from conftest import command, leaves, photograph, psnr

import burstfuse
from burstfuse.lab.batches import Store, as_store, random_batch
from burstfuse.lab.checkpoint import load_checkpoint
from burstfuse.lab.examples import HDR_MU, Example
from burstfuse.lab.networks import NETWORKS
from burstfuse.lab.residual_examples import residual_example

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs an NVIDIA GPU")


def succeed(*arguments):
    done = command(*arguments)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("options", [{}, {"best": True}, {"model": "best", "scale": 2}])
def test_the_gpu_gives_the_picture_of_the_cpu(options):
    burst = photograph(leaves((600, 1100))).burst
    on_cpu, on_gpu = (burstfuse.fuse(burst, device=device, **options).linear_srgb() for device in ("cpu", "cuda"))
    assert psnr(on_gpu, on_cpu) > 50


def test_examples_on_the_gpu_give_the_same_batches():
    shot, gpu = photograph(leaves((64, 96))), torch.device("cuda")
    examples = Example(*(np.stack([it]) for it in residual_example(shot.burst, shot.camera_rgb, None, HDR_MU)))
    stores = as_store(examples, "residuals", gpu), Store(*map(torch.from_numpy, examples))
    assert stores[0].inputs.is_cuda
    batches = [
        random_batch(it, "residuals", np.zeros(8, int), (16, 32), ("flip", "transpose"), np.random.default_rng(0), gpu)
        for it in stores
    ]
    torch.testing.assert_close(*batches, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("name", "precision"), [*((name, "bf16") for name in NETWORKS), ("default", "fp16"), ("unet", "fp16")]
)
def test_a_network_trains_resumes_and_predicts(name, precision, scenes, tmp_path):
    recipe, run = tmp_path / "recipe.toml", tmp_path / "run"
    recipe.write_text(
        f'extends = "{name}-short"\nprecision = "{precision}"\ncrop = 32\n[data]\nbursts = 2\nsize = 64\nvalidation = 1'
    )
    for steps in (8, 12):
        succeed("train", recipe, "--steps", steps, "-o", run)
    assert load_checkpoint(run)[0].step == 12
    succeed("predict", scenes, "--model", run, "--device", "cuda", "-o", tmp_path / "results")
    assert len(list((tmp_path / "results").iterdir())) == len(list(scenes.glob("*-gt.tif")))
