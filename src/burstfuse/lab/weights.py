"""Trained weights, from a checkpoint, a .pth file or an exported network."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import nn

from burstfuse.errors import InputError
from burstfuse.lab.batching import Batcher
from burstfuse.lab.checkpoint import Tensors, is_pickled, load_checkpoint, load_state, load_weights
from burstfuse.lab.networks import ALL, INT8, NetworkSpec, network_spec
from burstfuse.lab.networks.blocks.local import set_training_crop
from burstfuse.lab.recipe import named_network
from burstfuse.lab.released import from_release
from burstfuse.lab.user_code import Source
from burstfuse.options import DEFAULT_MODEL, Device
from burstfuse.restore.network import BEST_MODEL, SHIPPED, SHIPPED_BEST, Network
from burstfuse.runtime.arrays import Floats
from burstfuse.runtime.naming import named


class Weights(NamedTuple):
    """Trained tensors, with the network that they fit and the crop that it was trained on."""

    network: str
    tensors: Tensors
    options: dict[str, Any] | None = None
    crop: tuple[int, int] | None = None

    @property
    def spec(self) -> NetworkSpec:
        return network_spec(self.network, self.options)

    def build(self, source: str) -> nn.Module:
        """Return the network, ready to run. Messages call the weights `source`."""
        module = self.spec.build()
        load_weights(module, self.tensors, source)
        if self.crop:
            set_training_crop(module, self.crop)
        return module.eval().requires_grad_(False)


def runnable(source: str, device: Device | None = None, network: str | None = None) -> Network:
    """Return a trained network that PyTorch runs; without a `device`, on a GPU if there is one."""
    if device == "cuda" and not torch.cuda.is_available():
        cause = "finds no NVIDIA GPU" if torch.version.cuda else "is built without CUDA, so it finds no GPU"
        raise InputError(f"PyTorch {cause}; leave out {named('device', device)}.")
    name, module = trained_network(source, network=network)
    return as_network(source, network_spec(name), module, device or ("cuda" if torch.cuda.is_available() else "cpu"))


def as_network(name: str, spec: NetworkSpec, module: nn.Module, device: str = "cpu") -> Network:
    """Return a module as the pipeline calls it."""
    return Network(name=name, reads=spec.reads, tiling=spec.tiling, run=on_arrays(spec.runner(module, device), device))


def on_arrays(module: nn.Module, device: torch.device | str) -> Callable[[Floats], Floats]:
    """Return a module that is on `device` as a function of one (C, H, W) array."""

    @torch.inference_mode()
    def run(planes: Floats) -> Floats:
        batch = torch.from_numpy(planes).to(device, memory_format=torch.channels_last)
        return module(batch).float().contiguous().cpu().numpy()

    return Batcher(run) if torch.device(device).type == "cuda" else lambda planes: run(planes[None])[0]


def trained_network(source: str, *, finished: bool = True, network: str | None = None) -> tuple[str, nn.Module]:
    """Return the name and the network, ready to run. The arguments are `read_weights`'s."""
    weights = read_weights(source, finished=finished, network=network)
    return weights.network, weights.build(source)


def read_weights(source: str, *, finished: bool = True, network: str | None = None) -> Weights:
    """Read a shipped model, a checkpoint, a run's folder or a .pth file. This runs no code of theirs.

    Args:
        finished: Refuse a checkpoint whose picture head has not been trained yet.
        network: The user's own network that the weights are for, or a recipe that names it.
    """
    own, options = named_network(network) if network else (None, {})
    if own and not Source.parse(own):
        raise InputError(f"{named('network', network)} is built in, and its weights say so themselves; leave it out.")
    if own and source in (DEFAULT_MODEL, BEST_MODEL):
        raise InputError(f"{source} is a shipped model, not weights for {network}; name the run that trained that.")
    path = Path(source)
    if source == DEFAULT_MODEL:
        import onnx

        from burstfuse.lab.int8_onnx import int8_weights

        # Read from the ONNX file, so that the wheel needs no second copy of the weights.
        return Weights(INT8, int8_weights(onnx.load(SHIPPED)))
    if source == BEST_MODEL:
        import onnx

        stored = {it.name: it for it in onnx.load(SHIPPED_BEST).graph.initializer}
        keys = network_spec(BEST_MODEL).build().state_dict()
        return Weights(BEST_MODEL, {key: torch.tensor(onnx.numpy_helper.to_array(stored[key])) for key in keys})
    if not path.exists():
        if source in ALL:
            raise InputError(f"No trained weights are shipped for {source}; train it, and name its checkpoint.")
        if Source.parse(source):
            raise InputError(f"{source} is code without weights; name its run, and add {named('network', source)}.")
        raise InputError(f"{source} is neither a network nor a file; check the path, or the name in docs/networks.md.")
    if path.suffix == ".py":
        raise InputError(f"{source} is code and not weights; a network in it is named as in {source}:Net.")
    if path.suffix.lower() == ".onnx":
        raise InputError(f"{source} is an ONNX file, which PyTorch cannot use; name its checkpoint.")
    if is_pickled(path):
        return Weights(own, load_state(path), options) if own else Weights(*from_release(load_state(path), path))
    header, groups = load_checkpoint(path)
    if finished and header.task in ("flow", "draft"):
        raise InputError(f"{source} is still in its {header.task} stage and cannot make pictures; train it on.")
    if own and header.network in ALL:
        raise InputError(f"{source} holds the weights of {header.network}, not of {network}; name weights that fit.")
    if not own and header.network not in ALL:
        raise InputError(
            f"{source} is for {header.network}, and a checkpoint never runs code by itself; "
            f"name that code with {named('network')} in predict, budget, export or package."
        )
    return Weights(own or header.network, groups["ema"], header.recipe.get("options"), header.crop)
