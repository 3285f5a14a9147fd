"""The table of networks. Listing them imports none."""

from dataclasses import dataclass, field
from importlib import import_module
from typing import TYPE_CHECKING, Any, Literal

from burstfuse.errors import InputError
from burstfuse.lab.user_code import Source
from burstfuse.restore.network import BEST_MODEL, VERSION_1_TILING, Reads, Tiling

if TYPE_CHECKING:
    import torch
    from torch import nn

Task = Literal["picture", "draft", "guided", "flow"]
INT8 = "default-int8"
NETWORK_KEY = "burstfuse.network"  # Names the network in an exported file.
_OWN_MULTIPLE = 16  # As that of every crop.
_MOST_DECLARED = 512


@dataclass(frozen=True, slots=True, kw_only=True)
class NetworkSpec:
    """How to build a network, and what it reads.

    Attributes:
        builder: The class, as ``module.Class`` within this package.
        reads: ``"mosaics"`` maps (B, 9, H, W) GRBG frames to (B, 3, H, W) display RGB. ``"merge"`` maps the features
            of `burstfuse.restore.features` to a correction, and ``"residuals"`` those of `burstfuse.refine.features`.
        tiling: The margin and size multiple of one that reads the merge. Its exported files declare them.
        tasks: What it can be trained on; see `BurstNetwork.forward`.
    """

    builder: str
    reads: Reads = "mosaics"
    tiling: Tiling = VERSION_1_TILING
    tasks: tuple[Task, ...] = ("picture",)
    options: dict[str, Any] = field(default_factory=dict)

    def build(self) -> nn.Module:
        module, name = self.builder.split(".")
        return getattr(import_module(f"{__name__}.{module}"), name)(**self.options)

    def runner(self, network: nn.Module, device: torch.device | str = "cpu") -> nn.Module:
        """Move a built network to `device`, and return the module to call."""
        import torch

        return network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]


@dataclass(frozen=True, slots=True, kw_only=True)
class OwnSpec(NetworkSpec):
    """A user's network, whose input's sides are padded to a `multiple`."""

    source: Source
    multiple: int

    def build(self) -> nn.Module:
        from burstfuse.lab.networks.own import build_own

        return build_own(self.source, self.options)

    def runner(self, network: nn.Module, device: torch.device | str = "cpu") -> nn.Module:
        from burstfuse.lab.networks.own import Guarded

        # Not with channels last, on which many a plain module's `view` fails.
        return Guarded(network.to(device), self.builder, self.multiple)


NETWORKS = {
    "default": NetworkSpec(builder="default.Restorer", reads="merge"),
    "unet": NetworkSpec(builder="unet.UNet"),
    "rasd": NetworkSpec(builder="rasd.Rasd", tasks=("picture", "draft", "flow")),
    "deeptrans": NetworkSpec(builder="deeptrans.DeepTrans", tasks=("picture", "flow")),
    "flowcnrdb": NetworkSpec(builder="flowcnrdb.FlowCnrdb", tasks=("picture", "flow")),
    "sfhformer": NetworkSpec(builder="sfhformer.SfhFormer"),
    "darkir-fusion": NetworkSpec(builder="darkir_fusion.DarkIrFusion", tasks=("picture", "guided")),
    "xl": NetworkSpec(builder="xl.Xl"),
}
# With other forms of those networks, which commands take by name but leave out of their lists.
ALL = NETWORKS | {
    INT8: NetworkSpec(builder="int8.Int8Restorer", reads="merge"),
    BEST_MODEL: NetworkSpec(
        builder="best.Refiner", reads="residuals", options={"widths": (48, 64), "encoder": (1, 2), "decoder": (2,)}
    ),
    "best-wide": NetworkSpec(
        builder="best.Refiner", reads="residuals", options={"widths": (64, 64), "encoder": (2, 2), "decoder": (1,)}
    ),
    "default-large": NetworkSpec(
        builder="default.Restorer",
        reads="merge",
        options={"widths": (256, 320, 384, 384), "encoder": (6, 3, 2, 2), "decoder": (6, 3, 2)},
    ),
}


def network_spec(name: str, options: dict[str, Any] | None = None) -> NetworkSpec:
    """Look a network up. A name such as ``FILE.py:NAME`` runs that code, so it must come from the user."""
    if source := Source.parse(name):
        return _own_spec(source, options or {})
    if name not in ALL:
        raise InputError(f"There is no network called {name!r}; give FILE.py:NAME or one of {', '.join(ALL)}.")
    return ALL[name]


def _own_spec(source: Source, options: dict[str, Any]) -> OwnSpec:
    builder = source.load()
    reads: Any = getattr(builder, "reads", "mosaics")
    if reads not in ("mosaics", "merge"):
        raise InputError(f"{source.short} reads {reads!r}; set its reads to 'mosaics' or 'merge'.")
    multiple = getattr(builder, "multiple", _OWN_MULTIPLE if reads == "mosaics" else VERSION_1_TILING.cell_multiple)
    tiling = Tiling(getattr(builder, "margin_px", VERSION_1_TILING.margin_px), multiple)
    if not all(isinstance(it, int) and 1 <= it <= _MOST_DECLARED for it in tiling):
        raise InputError(f"{source.short} has an impossible multiple or margin_px; give 1 to {_MOST_DECLARED}.")
    return OwnSpec(
        builder=str(source.short), source=source, reads=reads, tiling=tiling, multiple=multiple, options=options
    )
