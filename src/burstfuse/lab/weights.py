"""Trained weights, from a checkpoint or from an exported network."""

from pathlib import Path

import torch
from torch import nn

from burstfuse.arrays import Floats
from burstfuse.errors import InputError
from burstfuse.lab.checkpoint import load_checkpoint, load_weights
from burstfuse.lab.networks import ALL, network_spec
from burstfuse.lab.networks.blocks.local import set_training_crop
from burstfuse.restore.network import SHIPPED, Network


def runnable(source: str) -> Network:
    """Return a trained network that PyTorch runs, on a GPU if there is one."""
    name, network = trained_network(source)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    network.to(device)

    @torch.inference_mode()
    def run(planes: Floats) -> Floats:
        batch = torch.from_numpy(planes)[None].to(device, memory_format=torch.channels_last)
        return network(batch)[0].contiguous().cpu().numpy()

    return Network(name=source, reads=ALL[name].reads, run=run)


def trained_network(source: str, *, finished: bool = True) -> tuple[str, nn.Module]:
    """Return the name and the network, ready to run, of ``"default"``, a checkpoint or a run's folder.

    Args:
        finished: Refuse a checkpoint whose picture head has not been trained yet.
    """
    crop = None
    if source == "default":
        import onnx

        # The ONNX file keeps PyTorch's names, so the wheel needs no second copy of the weights.
        stored = onnx.load(SHIPPED).graph.initializer
        name, weights = source, {entry.name: torch.tensor(onnx.numpy_helper.to_array(entry)) for entry in stored}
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
