"""The weights that the organisers and two teams released, as those of our `unet`, `flowcnrdb` and `sfhformer`."""

import re
from pathlib import Path
from typing import NamedTuple

from burstfuse.errors import InputError
from burstfuse.lab.checkpoint import Tensors
from burstfuse.lab.networks import network_spec
from burstfuse.runtime.naming import named


class Release(NamedTuple):
    """How a released file differs from our network.

    Attributes:
        mark: A tensor that only this release has.
        renames: Patterns and their replacements. Applied in turn, they make its name of each of ours.
        bgr_layers: Our last layers, if it learned OpenCV's colour order.
    """

    mark: str
    renames: tuple[tuple[str, str], ...]
    bgr_layers: tuple[str, ...] = ()


_UNET = (
    (r"^encoder\.(\d)", r"down_path.\1.block"),
    (r"^up\.(\d)", r"up_path.\1.up"),
    (r"^decoder\.(\d)", r"up_path.\1.conv_block.block"),
    (r"^head", "last"),
)
_CONVNEXT = r"^((?:stem\.1|alignment\.encoder\.\d|alignment\.decoder\.\d\.1)\.\d|fusion\.1\.\d+\.layers\.\d\.1\.0)"
_FLOWCNRDB = (
    (rf"{_CONVNEXT}\.", r"\1.block."),
    (r"block\.1\.", "block.1.norm."),
    (r"block\.5\.", "block.6."),
    (r"block\.4\.gain", "block.5.gamma"),
    (r"block\.4\.bias", "block.5.beta"),
    (r"^stem\.0", "stem.patch"),
    (r"^stem\.1", "stem.blocks"),
    (r"^alignment\.stem", "alignment.conv_in"),
    *((rf"^alignment\.down\.{level}\.(?=weight|bias)", f"alignment.down.{level + 1}.proj_in.") for level in range(4)),
    (r"^alignment\.encoder\.(\d)", r"alignment.down.\1.blocks"),
    # Our levels count from the finest, and theirs on the way up.
    *((rf"^alignment\.up\.{level}\.0", f"alignment.up.{3 - level}.upsample.proj") for level in range(4)),
    *((rf"^alignment\.decoder\.{level}\.0", f"alignment.up.{3 - level}.skip_conv") for level in range(4)),
    *((rf"^alignment\.decoder\.{level}\.1", f"alignment.up.{3 - level}.blocks") for level in range(4)),
    (r"^alignment\.head\.0", "alignment.norm_out.norm"),
    (r"^alignment\.head\.2", "alignment.conv_out"),
    (r"^alignment", "reg_model.unet"),
    (r"\.layers\.(\d)\.1\.0", r".layers.\1.1"),
    (r"\.layers\.", ".blocks."),
    (r"\.out\.0", ".conv_out"),
    (r"^fusion\.0", "merge_model.conv_in"),
    (r"^fusion\.1", "merge_model.blocks"),
    (r"^fusion\.2", "merge_model.unpatch.0"),
    (r"^fusion\.4\.0", "merge_model.unpatch.2"),
    (r"^fusion\.5", "merge_model.conv_out"),
)
_SFHFORMER = (
    (r"^encoder\.0\.0", "patch_embed.proj"),
    (r"^encoder\.(\d)\.0", r"downsample\1.proj.0"),
    *((rf"^encoder\.{level}\.1", f"layer{level + 1}.blocks") for level in range(3)),
    *((rf"^up\.{level}", f"upsample{level + 3}.proj") for level in range(2)),
    *((rf"^decoder\.{level}\.0", f"skip{2 - level}") for level in range(2)),
    *((rf"^decoder\.{level}\.1", f"layer{level + 8}.blocks") for level in range(2)),
    (r"^head", "patch_unembed.proj.0"),
    (r"^direct", "copy0_conv"),
    (r"mixer\.0", "norm1"),
    (r"mixer\.1\.0", "mixer.conv_init.0"),
    *((rf"mixer\.1\.1\.0\.{half}", f"mixer.mixer_local.CDilated_{half + 1}") for half in range(2)),
    (r"mixer\.1\.1\.1\.0", "mixer.mixer_gloal.conv_init.0"),
    (r"mixer\.1\.1\.1\.2\.0", "mixer.mixer_gloal.FFC"),
    (r"mixer\.1\.1\.1\.3", "mixer.mixer_gloal.conv_fina.0"),
    (r"prepare\.0", "bn"),
    (r"prepare\.1\.0", "fpe"),
    (r"blend", "weight"),
    (r"candidates", "fdc"),
    (r"mixer\.1\.3\.0", "mixer.ca.1"),
    (r"mixer\.1\.3\.2", "mixer.ca.3"),
    (r"mixer\.1\.4", "mixer.ca_conv.0"),
    (r"feed_forward\.0", "norm2"),
    (r"feed_forward\.1\.0", "ffn.conv_init.0"),
    (r"feed_forward\.1\.1\.(\d)", r"ffn.conv1_\1.0"),
    (r"feed_forward\.1\.3", "ffn.conv_fina.0"),
)
RELEASES = {
    "unet": Release("down_path.0.block.0.weight", _UNET, ("head",)),
    "flowcnrdb": Release("reg_model.unet.conv_in.weight", _FLOWCNRDB),
    "sfhformer": Release("copy0_conv.weight", _SFHFORMER, ("head", "direct")),
}


def released_names(network: str) -> dict[str, str]:
    """Return what the release calls each of a network's tensors."""
    names = {name: name for name in network_spec(network).build().state_dict()}
    for pattern, replacement in RELEASES[network].renames:
        names = {ours: re.sub(pattern, replacement, theirs) for ours, theirs in names.items()}
    return names


def from_release(stored: Tensors, path: Path) -> tuple[str, Tensors]:
    """Return the network that a released file is for, and its weights under our names, giving RGB."""
    network = next((name for name, release in RELEASES.items() if release.mark in stored), None)
    if network is None:
        raise InputError(
            f"{path} is not the released {', '.join(RELEASES)}; name its network with {named('network')} FILE.py:NAME."
        )
    names = released_names(network)
    if odd := set(names.values()).symmetric_difference(stored):
        raise InputError(
            f"{path} differs from the released {network} in {min(odd)}; name its code with {named('network')}."
        )
    bgr_layers = RELEASES[network].bgr_layers
    return network, {
        ours: stored[theirs].flip(0) if ours.rpartition(".")[0] in bgr_layers else stored[theirs]
        for ours, theirs in names.items()
    }
