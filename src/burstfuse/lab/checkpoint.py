"""Checkpoints: one safetensors file with the weights and everything that resuming needs."""

from pathlib import Path
from typing import Annotated, Any, Literal

import torch
from pydantic import BaseModel, Field, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from torch import Tensor, nn

from burstfuse.errors import InputError
from burstfuse.formats.write.target import atomically
from burstfuse.lab.networks import Task
from burstfuse.restore.network import FEATURES_VERSION, FEATURES_VERSIONS

FILE_NAME, BEST_FILE_NAME = "checkpoint.safetensors", "best.safetensors"
_PICKLED_SUFFIXES = (".pth", ".pt", ".pth.tar", ".ckpt")
_WEIGHTS_KEYS = ("params", "state_dict", "model_state_dict", "model")
_KEY = "burstfuse"

Tensors = dict[str, Tensor]


class Header(BaseModel):
    """A checkpoint's metadata.

    Attributes:
        network: For a user's own, this is only ever shown. The code to run is what the user names.
        seconds: Training time so far, without preparing the examples.
        task, crop: Those of the latest step. Local statistics take their windows from the crop.
        scaler: The state of the loss scaler under fp16.
        best_psnr_db: The highest validation PSNR so far.
    """

    version: Literal[1] = 1
    features_version: Annotated[int, Field(le=max(FEATURES_VERSIONS.values()))] = FEATURES_VERSION
    network: str
    recipe: dict[str, Any]
    step: int = 0
    seconds: float = 0.0
    stage: int = 0
    stage_step: int = 0
    task: Task = "picture"
    crop: tuple[int, int] | None = None
    scaler: dict[str, float] = {}
    best_psnr_db: float | None = None


def save_checkpoint(path: Path, header: Header, groups: dict[str, Tensors]) -> None:
    """Write the groups ``ema`` (the weights to use), ``network`` and ``optimiser``."""
    tensors = {  # Copies, since safetensors refuses weights that layers share.
        f"{group}/{name}": value.detach().to("cpu", memory_format=torch.contiguous_format, copy=True)
        for group, part in groups.items()
        for name, value in part.items()
    }
    with atomically(path, force=True) as file:
        file.write(save(tensors, {_KEY: header.model_dump_json()}))


def load_checkpoint(path: Path) -> tuple[Header, dict[str, Tensors]]:
    """Read a checkpoint, or the one in a run's folder."""
    path = path / FILE_NAME if path.is_dir() else path
    groups: dict[str, Tensors] = {"ema": {}, "network": {}, "optimiser": {}}
    try:
        with safe_open(path, "pt") as file:
            header = Header.model_validate_json((file.metadata() or {})[_KEY])
            for key in file.keys():  # noqa: SIM118
                group, name = key.split("/", 1)
                groups[group][name] = file.get_tensor(key)
    except OSError as error:
        raise InputError(f"{path} cannot be read; name a checkpoint that burstfuse train wrote.") from error
    except SafetensorError as error:
        raise InputError(f"{path} is truncated, damaged or not a safetensors file; copy it again.") from error
    except (KeyError, ValueError) as error:
        newer = isinstance(error, ValidationError) and any("version" in str(it["loc"]) for it in error.errors())
        cause = (
            "is from a later release; upgrade burstfuse" if newer else "is not from burstfuse train; name one that is"
        )
        raise InputError(f"{path} {cause}.") from error
    _check_finite(groups["ema"], path)
    return header, groups


def is_pickled(path: Path) -> bool:
    return path.name.lower().endswith(_PICKLED_SUFFIXES) and not path.is_dir()


def load_state(path: Path) -> Tensors:
    """Read the weights that another program saved, without running any code that the file holds."""
    try:
        stored: Any = load_file(path) if path.suffix == ".safetensors" else torch.load(path, "cpu", weights_only=True)
    except Exception as error:  # Unpickling raises anything at all on other files.
        if "GLOBAL" in str(error):
            remedy = "save only its state_dict()"
            raise InputError(f"{path} holds Python objects, which could run code if loaded; {remedy}.") from error
        raise InputError(f"{path} is missing, truncated or not a file of PyTorch weights; copy it again.") from error
    if isinstance(stored, dict):
        stored = next((stored[key] for key in _WEIGHTS_KEYS if isinstance(stored.get(key), dict)), stored)
    if not (isinstance(stored, dict) and stored and all(isinstance(it, Tensor) for it in stored.values())):
        raise InputError(f"{path} holds no network's weights; save a state_dict().")
    _check_finite(stored, path)
    # DataParallel and torch.compile each put a word in front.
    return {str(name).removeprefix("module.").removeprefix("_orig_mod."): value for name, value in stored.items()}


def _check_finite(weights: Tensors, path: Path) -> None:
    if not all(value.isfinite().all() for value in weights.values()):
        raise InputError(f"{path} holds NaN or infinite weights; copy it again.")


def load_weights(network: nn.Module, weights: Tensors, source: str) -> None:
    try:
        network.load_state_dict(weights)
    except RuntimeError as error:
        raise InputError(f"{source} holds the weights of another network; name weights that fit this one.") from error
