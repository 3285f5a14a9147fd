"""Find a trained network by its name or path, and put it on a device."""

import os
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, get_args

from burstfuse.errors import BurstfuseError, InputError
from burstfuse.settings import Device

if TYPE_CHECKING:
    from burstfuse.restore.network import Network

_LAB = ("torch", "accelerate", "fvcore", "matplotlib", "onnxscript", "pydantic", "tensorboard")


def load_model(source: str | os.PathLike[str] = "default", *, device: Device | None = None) -> "Network":
    """Return a network for `fuse`.

    Args:
        source: ``"default"``, an exported .onnx file, a checkpoint or a run's folder.
        device: By default the CPU, but a GPU for a checkpoint if there is one. A GPU needs the lab extra.

    Raises:
        BurstfuseError: The file is unusable, or there is no such device.
    """
    from burstfuse.restore.network import load_onnx, shipped_network

    source = os.fspath(source)
    if device not in (None, *get_args(Device)):
        raise InputError(f"There is no device called {device!r}; choose cpu or cuda.")
    if source.lower().endswith(".onnx"):
        if device == "cuda":
            raise InputError(f"{source} is an ONNX file, which runs on the CPU; for a GPU, name its checkpoint.")
        return load_onnx(Path(source), source)
    if source == "default" and device != "cuda":
        return shipped_network()
    need_lab("--device cuda, besides an NVIDIA GPU," if device == "cuda" else f"--model {source}")
    from burstfuse.lab.weights import runnable

    return runnable(source, device)


def need_lab(job: str) -> None:
    if not all(map(find_spec, _LAB)):
        raise BurstfuseError(f"{job} needs the lab extra; in the project's folder, run: pip install '.[lab]'")
