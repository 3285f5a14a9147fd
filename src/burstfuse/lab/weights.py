"""Trained weights, from a checkpoint or from an exported network."""

from pathlib import Path

import torch
from torch import nn

from burstfuse.errors import InputError
from burstfuse.lab.checkpoint import load_checkpoint, load_weights
from burstfuse.lab.networks import ALL, INT8, network_spec
from burstfuse.lab.networks.blocks.local import set_training_crop
from burstfuse.options import DEFAULT_MODEL, Device
from burstfuse.restore.network import BEST_MODEL, SHIPPED, SHIPPED_BEST, Network
from burstfuse.runtime.arrays import Floats
from burstfuse.runtime.naming import named


def runnable(source: str, device: Device | None = None) -> Network:
    """Return a trained network that PyTorch runs; without a `device`, on a GPU if there is one."""
    if device == "cuda" and not torch.cuda.is_available():
        cause = "finds no NVIDIA GPU" if torch.version.cuda else "is built without CUDA, so it finds no GPU"
        raise InputError(f"PyTorch {cause}; leave out {named('device', device)}.")
    device = device or ("cuda" if torch.cuda.is_available() else "cpu")
    name, network = trained_network(source)
    network.to(device)

    @torch.inference_mode()
    def run(planes: Floats) -> Floats:
        batch = torch.from_numpy(planes)[None].to(device, memory_format=torch.channels_last)
        return network(batch)[0].contiguous().cpu().numpy()

    return Network(name=source, reads=ALL[name].reads, tiling=ALL[name].tiling, run=run)


def trained_network(source: str, *, finished: bool = True) -> tuple[str, nn.Module]:
    """Return the name and the network, ready to run, of a shipped model, a checkpoint or a run's folder.

    Args:
        finished: Refuse a checkpoint whose picture head has not been trained yet.
    """
    crop = None
    if source == DEFAULT_MODEL:
        import onnx

        from burstfuse.lab.int8_onnx import int8_weights

        # Read from the ONNX file, so that the wheel needs no second copy of the weights.
        name, weights = INT8, int8_weights(onnx.load(SHIPPED))
    elif source == BEST_MODEL:
        import onnx

        stored = {it.name: it for it in onnx.load(SHIPPED_BEST).graph.initializer}
        name, keys = BEST_MODEL, network_spec(BEST_MODEL).build().state_dict()
        weights = {key: torch.tensor(onnx.numpy_helper.to_array(stored[key])) for key in keys}
    elif Path(source).exists():
        header, groups = load_checkpoint(Path(source))
        name, weights, crop = header.network, groups["ema"], header.crop
        if finished and header.task in ("flow", "draft"):
            raise InputError(f"{source} is still in its {header.task} stage and cannot make pictures; train it on.")
    elif source in ALL:
        raise InputError(f"No trained weights are shipped for {source}; train it, and name its checkpoint.")
    else:
        raise InputError(f"{source} is neither a network nor a file; name default or a checkpoint.")
    network = network_spec(name).build()
    load_weights(network, weights, source)
    if crop:
        set_training_crop(network, crop)
    return name, network.eval().requires_grad_(False)
