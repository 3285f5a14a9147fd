"""Checkpoints: one safetensors file with the weights and everything that resuming needs."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from burstfuse.errors import InputError
from burstfuse.formats.write.target import atomically
from burstfuse.lab.networks import Task
from burstfuse.restore.network import FEATURES_VERSION, FEATURES_VERSIONS

FILE_NAME = "checkpoint.safetensors"
_KEY = "burstfuse"

Tensors = dict[str, Tensor]


class Header(BaseModel):
    """A checkpoint's metadata.

    Attributes:
        seconds: Training time so far, without preparing the examples.
        task, crop: Those of the latest step. Local statistics take their windows from the crop.
        scaler: The state of the loss scaler under fp16.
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


def save_checkpoint(path: Path, header: Header, groups: dict[str, Tensors]) -> None:
    """Write the groups ``ema`` (the weights to use), ``network`` and ``optimiser``."""
    tensors = {f"{group}/{name}": value.contiguous() for group, part in groups.items() for name, value in part.items()}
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
    if not all(value.isfinite().all() for value in groups["ema"].values()):
        raise InputError(f"{path} holds NaN or infinite weights; copy it again.")
    return header, groups


def load_weights(network: nn.Module, weights: Tensors, source: str) -> None:
    try:
        network.load_state_dict(weights)
    except RuntimeError as error:
        raise InputError(f"{source} holds the weights of another network; name weights that fit this one.") from error
