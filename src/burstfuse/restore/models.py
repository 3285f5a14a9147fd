"""Decide which trained network a name or path means, and what runs it: ONNX Runtime, or the lab's PyTorch."""

import os
from dataclasses import replace
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, cast

from burstfuse.errors import BurstfuseError, InputError
from burstfuse.options import DEFAULT_MODEL, Device, Options
from burstfuse.runtime.naming import named

if TYPE_CHECKING:
    from burstfuse.restore.network import Network
    from burstfuse.runtime.arrays import Floats

_LAB = ("torch", "accelerate", "fvcore", "matplotlib", "onnxscript", "pydantic", "tensorboard")


class Networks(NamedTuple):
    """Those of a merge's first and second pass. Without a first, restoration is classic."""

    first: Network | None = None
    second: Network | None = None


def load_model(
    source: str | os.PathLike[str] = DEFAULT_MODEL, *, device: Device | None = None, network: str | None = None
) -> "Network":  # noqa: UP037 (for inspect.signature)
    """Return a network for `fuse`.

    Args:
        source: ``"default"``, ``"best"``, an .onnx file, a checkpoint, a run's folder or a .pth file.
        device: By default the CPU, but a GPU for a checkpoint if there is one. A GPU needs the lab extra.
        network: Your own network's code, as ``"FILE.py:NAME"`` or ``"MODULE:NAME"``, if the weights are for that.

    Raises:
        BurstfuseError: The file is unusable, or there is no such device.
    """
    from burstfuse.restore.network import BEST_MODEL

    source, on_gpu = os.fspath(source), Options(device=device).device == "cuda"
    if source.lower().endswith(".onnx"):
        if on_gpu:
            raise InputError(f"{source} is an ONNX file, which runs on the CPU; for a GPU, name its checkpoint.")
        if network:
            raise InputError(f"{source} is an ONNX file, which holds its network; leave out {named('network')}.")
        return _onnx_network(source)
    if source in (DEFAULT_MODEL, BEST_MODEL) and not (on_gpu or network):
        return _shipped_network(source)
    need_lab(f"{named('device', device)}, besides an NVIDIA GPU," if on_gpu else named("model", source))
    from burstfuse.lab.weights import runnable

    return runnable(source, device, network)


def _onnx_network(source: str) -> Network:
    from burstfuse.restore.foreign import foreign_network
    from burstfuse.restore.network import load_onnx

    try:
        return load_onnx(Path(source), source)
    except InputError:
        if foreign := foreign_network(Path(source), source):
            return foreign
        raise


def chosen_network(options: Options) -> Network | None:
    """Return the network that `options` ask for, if any."""
    model = options.model or DEFAULT_MODEL
    if options.scale not in (1, 2):
        raise InputError(f"{named('scale', options.scale)} is not offered; choose 1 or 2.")
    if options.fast:
        if options.best or options.scale > 1:
            asked = named("best", True) if options.best else named("scale", options.scale)
            raise InputError(f"{named('fast', True)} skips the networks that {asked} needs; leave out one of them.")
        return None
    if isinstance(model, str | os.PathLike):
        return load_model(model, device=options.device)
    if options.device:
        raise InputError(f"{model.name} is already loaded; pass {named('device', options.device)} to load_model.")
    return model


def merge_network(options: Options) -> Network | None:
    """Return the chosen network, which must be one for either pass of a merge."""
    network = chosen_network(options)
    if network and network.reads == "mosaics":
        raise InputError(f"{network.name} reads only the challenge's nine mosaics; use it with burstfuse predict.")
    return network


def merge_networks(options: Options) -> Networks:
    """Return both passes' networks. The chosen one takes the place of the shipped one of its kind."""
    from burstfuse.restore.network import BEST_MODEL

    if isinstance(both := cast(object, options.model), Networks):
        return both
    chosen = merge_network(options)
    if chosen and chosen.reads == "residuals":
        replace(options, best=True)  # Refuses the options that a second pass cannot follow.
        return Networks(_shipped_network(DEFAULT_MODEL), chosen)
    return Networks(chosen, _shipped_network(BEST_MODEL) if options.best or options.scale > 1 else None)


def need_lab(job: str) -> None:
    if not all(map(find_spec, _LAB)):
        raise BurstfuseError(f"{job} needs the lab extra; in the project's folder, run: pip install '.[lab]'")


@cache
def _shipped_network(name: str) -> Network:
    """Its file is read at the first call, so that the command can decode the frames before it imports Numba."""
    from burstfuse.restore.network import Network

    def run(features: Floats) -> Floats:
        from burstfuse.restore.shipped import runner

        return runner(name)(features)

    return Network(name=name, reads="merge" if name == DEFAULT_MODEL else "residuals", run=run)
