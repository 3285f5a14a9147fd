"""A network as the starting kit's test_demo.py calls it. Code submissions hold a copy, so it needs only PyTorch."""

import json
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from burstfuse.lab.networks.blocks.local import set_training_crop
from burstfuse.lab.networks.own import Guarded, build_own
from burstfuse.lab.user_code import Source

VERSION = 1
SETTINGS, OWN_CODE = "settings.json", "own"
# The kit loads the weights into nn.DataParallel, which puts this before their names.
PARALLEL = "module."


class KitModel(nn.Module):
    """Maps (B, 9, H, W) mosaics to (B, 3, H, W) in **BGR**, since the kit writes its files with OpenCV.

    Args:
        folder: The submission's Python package.
    """

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.settings = json.loads((folder / SETTINGS).read_bytes())
        if self.settings["version"] != VERSION:
            raise ValueError(f"{folder} is from a later release; upgrade burstfuse.")
        self.networks = nn.ModuleList(_built(folder / OWN_CODE, **facts) for facts in self.settings["networks"])
        self.register_load_state_dict_pre_hook(_without_parallel)  # type: ignore[no-untyped-call]
        self.eval()

    def forward(self, mosaics: Tensor) -> Tensor:
        return self.rgb(mosaics).flip(1)

    def rgb(self, mosaics: Tensor) -> Tensor:
        return self.networks[0](mosaics)


def _without_parallel(model: nn.Module, stored: dict[str, Any], prefix: str, *_: Any) -> None:
    """Take the same file whether or not the model is within nn.DataParallel."""
    for name in [name for name in stored if name.startswith(prefix + PARALLEL)]:
        stored[prefix + name.removeprefix(prefix + PARALLEL)] = stored.pop(name)


def _built(
    own_code: Path, builder: str, options: dict[str, Any], crop: tuple[int, int] | None, multiple: int, **_: Any
) -> nn.Module:
    if source := Source.parse(builder):
        return Guarded(build_own(source.within(own_code), options), builder, multiple)
    module, name = builder.split(".")
    build: Callable[..., nn.Module] = getattr(import_module(f".networks.{module}", __package__), name)
    network = build(**options)
    if crop:
        set_training_crop(network, crop)
    return network
