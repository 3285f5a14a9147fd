"""The merge and its networks, as the starting kit's test_demo.py calls them."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from burstfuse.challenge.look import load_look
from burstfuse.formats.challenge import SCENE_CFA
from burstfuse.formats.read.mosaic import burst_from_arrays
from burstfuse.lab.examples import input_shape
from burstfuse.lab.kit import KitModel
from burstfuse.lab.weights import on_arrays
from burstfuse.pipeline import fuse
from burstfuse.restore.models import Networks
from burstfuse.restore.network import Network, Tiling

LOOK = "look.json"


class MergingKitModel(KitModel):
    """Aligns and merges on the CPU, runs the networks where the input is, and applies the look."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.look = load_look(folder / LOOK)

    def rgb(self, mosaics: Tensor) -> Tensor:
        if torch.jit.is_tracing():  # type: ignore[attr-defined, no-untyped-call]
            return self._for_counting(mosaics)
        passes = Networks(
            *(
                Network(
                    name=it["builder"],
                    reads=it["reads"],
                    tiling=Tiling(*it["tiling"]),
                    run=on_arrays(module, mosaics.device),
                )
                for it, module in zip(self.settings["networks"], self.networks, strict=True)
            )
        )
        bursts = (
            burst_from_arrays(frames, cfa=SCENE_CFA, white=1) for frames in mosaics.detach().float().cpu().numpy()
        )
        pictures = [self.look.apply(fuse(burst, model=passes, reference=0).linear_srgb()) for burst in bursts]
        return torch.from_numpy(np.stack(pictures)).permute(0, 3, 1, 2).to(mosaics.device)

    def _for_counting(self, mosaics: Tensor) -> Tensor:
        """Run each network once over a whole scene, which makes no picture.

        fvcore counts by tracing. A trace follows neither NumPy nor the threads that work on tiles, and would find no
        FLOPs at all.
        """
        total = mosaics[:, :3]
        for facts, module in zip(self.settings["networks"], self.networks, strict=True):
            channels = input_shape(facts["reads"], (0, 0))[1]
            total = total + module(mosaics[:, :1, ::2, ::2].expand(-1, channels, -1, -1)).mean()
        return total
