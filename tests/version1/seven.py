"""Checkpoints of the seven published networks, too large to keep, made again from their tensors' names and shapes.

Run as a script with commit c9a96d5 installed, never with a later one, this writes their outputs to seven.npz.
"""

import json
import tempfile
import zlib
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file

from burstfuse import load_model
from burstfuse.lab.networks import NETWORKS

NAMES = ("unet", "rasd", "deeptrans", "flowcnrdb", "sfhformer", "darkir-fusion", "xl")
OUTPUTS = Path(__file__).with_name("seven.npz")
MOSAICS = np.random.default_rng(0).random((9, 18, 34), np.float32)


def drawn_weights(name):
    """Return weights that depend on each tensor's name, and keep the signal's size about steady."""
    with torch.device("meta"):
        blank = NETWORKS[name].build().state_dict()
    weights = {}
    for key, like in blank.items():
        values = np.resize(np.random.default_rng(zlib.crc32(key.encode())).uniform(-1, 1, 1009).astype("f"), like.shape)
        if like.ndim > 1 and len(like) > 1:
            values *= (1.5 / like[0].numel()) ** 0.5
        else:
            values = 0.1 * values + key.endswith(("weight", "running_var", "exposures"))
        weights[key] = torch.as_tensor(values).to(like.dtype)
    return weights


def write_checkpoint(name, path, crop=(16, 16)):
    header = {"version": 1, "features_version": 1, "network": name, "recipe": {}, "step": 1, "crop": crop}
    save_file({f"ema/{key}": it for key, it in drawn_weights(name).items()}, path, {"burstfuse": json.dumps(header)})
    return path


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        paths = {name: write_checkpoint(name, Path(folder, name)) for name in NAMES}
        np.savez_compressed(OUTPUTS, **{name: load_model(path).run(MOSAICS) for name, path in paths.items()})
