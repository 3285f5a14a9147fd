"""Write files.tar.xz. Run this with commit c9b0cb2 installed, never with a later one."""

import subprocess
import sys
import tarfile
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np

RECIPE = """extends = "default-short"
steps = 2
crop = 32
batch = 2

[data]
bursts = 2
size = 64
validation = 1
"""
# Weights that repeat after this many values pack into a few kilobytes. As a prime, it fits no layer's shape.
PERIOD = 251


def command(line):
    subprocess.run([sys.executable, "-m", "burstfuse", *line.split()], check=True)


def write_files():
    import torch

    from burstfuse.challenge.look import load_look
    from burstfuse.lab.checkpoint import load_checkpoint, save_checkpoint
    from burstfuse.lab.recipe import load_recipe
    from burstfuse.lab.weights import runnable
    from burstfuse.restore.features import CHANNELS
    from burstfuse.restore.network import load_onnx

    rng = np.random.default_rng(0)
    Path("recipe.toml").write_text(RECIPE)
    Path("recipe.json").write_text(load_recipe("recipe.toml").model_dump_json())
    command("train recipe.toml -o run")
    header, groups = load_checkpoint(Path("run"))
    values = rng.normal(0, 0.02, PERIOD).astype(np.float32)
    for group, tensors in groups.items():
        for name, tensor in tensors.items():
            if tensor.ndim:
                tensors[name] = torch.tensor(np.resize(values**2 if group == "optimiser" else values, tensor.shape))
    save_checkpoint(Path("checkpoint.safetensors"), header, groups)
    command("export checkpoint.safetensors -o network.onnx")
    command("simulate -o scenes --count 2 --size 128x192")
    command("calibrate scenes -o look.json")
    features, rgb = rng.normal(size=(CHANNELS, 8, 16)).astype(np.float16), rng.random((8, 8, 3), np.float32) ** 4
    np.savez(
        "outputs.npz",
        features=features,
        checkpoint=runnable("checkpoint.safetensors").run(features.astype(np.float32)),
        onnx=load_onnx(Path("network.onnx"), "network").run(features.astype(np.float32)),
        rgb=rgb,
        look=load_look(Path("look.json")).apply(rgb),
    )


if __name__ == "__main__":
    target = Path(__file__).resolve().with_name("files.tar.xz")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        write_files()
        with tarfile.open(target, "w:xz") as archive:
            for path in sorted(Path().glob("*.*")):
                archive.add(path)
