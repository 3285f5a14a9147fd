"""The table of networks. Listing them imports none."""

from dataclasses import dataclass, field
from importlib import import_module
from typing import TYPE_CHECKING, Any, Literal

from burstfuse.errors import InputError
from burstfuse.restore.network import BEST_MODEL, VERSION_1_TILING, Reads, Tiling

if TYPE_CHECKING:
    from torch import nn

Task = Literal["picture", "draft", "guided", "flow"]
INT8 = "default-int8"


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

    def build(self) -> "nn.Module":
        module, name = self.builder.split(".")
        return getattr(import_module(f"{__name__}.{module}"), name)(**self.options)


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
    BEST_MODEL: NetworkSpec(builder="best.Refiner", reads="residuals"),
    "default-large": NetworkSpec(
        builder="default.Restorer",
        reads="merge",
        options={"widths": (256, 320, 384, 384), "encoder": (6, 3, 2, 2), "decoder": (6, 3, 2)},
    ),
}


def network_spec(name: str) -> NetworkSpec:
    if name not in ALL:
        raise InputError(f"There is no network called {name!r}; choose one of {', '.join(ALL)}.")
    return ALL[name]
