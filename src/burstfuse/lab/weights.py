"""Trained weights, from a checkpoint or from an exported network."""

from pathlib import Path

import torch
from torch import nn

from burstfuse.arrays import Floats
from burstfuse.errors import InputError
from burstfuse.lab.checkpoint import load_checkpoint, load_weights
from burstfuse.lab.networks import ALL, network_spec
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


def trained_network(source: str) -> tuple[str, nn.Module]:
    """Return the name and the network, ready to run, of ``"default"``, a checkpoint or a run's folder."""
    if source == "default":
        import onnx

        # The ONNX file keeps PyTorch's names, so the wheel needs no second copy of the weights.
        stored = onnx.load(SHIPPED).graph.initializer
        name, weights = source, {entry.name: torch.tensor(onnx.numpy_helper.to_array(entry)) for entry in stored}
    elif source in ALL and not Path(source).exists():
        raise InputError(f"No trained weights are shipped for {source}; train it, and name its checkpoint.")
    else:
        header, groups = load_checkpoint(Path(source))
        name, weights = header.network, groups["ema"]
    network = network_spec(name).build()
    load_weights(network, weights, source)
    return name, network.eval().requires_grad_(False)
