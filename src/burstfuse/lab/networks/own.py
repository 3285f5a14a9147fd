"""A user's own network: a plain module, which knows nothing of this package."""

from typing import Any

from torch import Tensor, nn
from torch.nn import functional

from burstfuse.errors import InputError
from burstfuse.lab.networks.base import FRAMES, padded
from burstfuse.lab.user_code import Source, explained

_DECLARED = ("reads", "multiple", "margin_px")


def build_own(source: Source, options: dict[str, Any]) -> nn.Module:
    builder = source.load()
    with explained(f"{source.short} cannot be built", "correct it, or the recipe's options"):
        network = builder(**options)
    if not isinstance(network, nn.Module):
        raise InputError(f"{source.short} gives a {type(network).__name__}; it must give a torch.nn.Module.")
    for name in _DECLARED:
        if name in vars(network) and getattr(network, name) != getattr(builder, name, None):
            raise InputError(f"{source.short} sets {name} only once it is built; set {source.name}.{name} instead.")
    return network


class Guarded(nn.Module):
    """Feeds a network contiguous input whose sides are multiples of `multiple`, and checks its answer."""

    def __init__(self, network: nn.Module, name: str, multiple: int) -> None:
        super().__init__()
        self.network, self.name, self.multiple = network, name, multiple
        self.training = network.training

    def forward(self, inputs: Tensor) -> Tensor:
        batch, channels, height, width = inputs.shape
        if channels == FRAMES:
            inputs, outputs = padded(inputs, self.multiple), 3
        else:
            inputs, outputs = functional.pad(inputs, (0, -width % self.multiple, 0, -height % self.multiple)), 12
        remedy = "correct it, or say what it needs with reads and multiple (docs/own-network.md)"
        with explained(f"{self.name} fails on an input of {tuple(inputs.shape)}", remedy):
            answer = self.network(inputs.contiguous())
        wanted = (batch, outputs, *inputs.shape[2:])
        found = tuple(answer.shape) if isinstance(answer, Tensor) else f"a {type(answer).__name__}"
        if found != wanted:
            raise InputError(f"{self.name} gives {found} for {tuple(inputs.shape)}; it must give a tensor of {wanted}.")
        return answer[..., :height, :width]
