"""The simulator as a PyTorch Dataset, for a training loop of your own."""

import os
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset, get_worker_info

from burstfuse.challenge.layout import stack_mosaics
from burstfuse.errors import InputError
from burstfuse.runtime.parallel import THREADS_VARIABLE
from burstfuse.simulate.controls import Controls
from burstfuse.simulate.dataset import SimulatedSet, find_scenes

_SMALLEST_SIDE = 32


class SimulatedBursts(Dataset[tuple[Tensor, Tensor]]):
    """Bursts like the challenge's. An item is (9, H, W) GRBG mosaics and their (3, H, W) display RGB, in float32.

    An item depends only on the seed, the epoch and its index. So workers never repeat each other, and their number
    changes nothing. Epoch 0 holds the scenes that ``burstfuse simulate`` writes with the same settings.

    Args:
        count: The items of an epoch.
        size: A side, or the height and width. They are even, and at least 32.
        scenes: Images or folders of them to photograph. Without any, scenes are procedural.
        controls: What to change of the ``ntire`` preset.
    """

    def __init__(
        self,
        count: int = 1000,
        size: int | tuple[int, int] = 128,
        *,
        scenes: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] = (),
        controls: Controls | None = None,
        seed: int = 0,
    ) -> None:
        height, width = (size, size) if isinstance(size, int) else size
        if height % 2 or width % 2 or min(height, width) < _SMALLEST_SIDE:
            raise InputError(f"size={size} does not suit a mosaic; give even sides of at least {_SMALLEST_SIDE}.")
        if count < 1 or seed < 0:
            raise InputError(f"count={count} and seed={seed} are impossible; give at least 1 and 0.")
        images = find_scenes([Path(it) for it in ([scenes] if isinstance(scenes, str | os.PathLike) else scenes)])
        self._bursts = SimulatedSet(
            preset="ntire", shape=(height, width), seed=seed, scenes=images, controls=controls or Controls()
        )
        self._count = count
        # In shared memory, so that workers which outlive an epoch see it change.
        self._epoch = torch.zeros((), dtype=torch.int64).share_memory_()

    def set_epoch(self, epoch: int) -> None:
        """Make the items those of another epoch, which shares none with this one."""
        self._epoch.fill_(epoch)

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        if get_worker_info():  # Each worker has one core's share of the work.
            os.environ[THREADS_VARIABLE] = "1"
            cv2.setNumThreads(0)
        simulation = self._bursts.burst(int(self._epoch) * self._count + range(self._count)[index])
        truth = np.ascontiguousarray(self._bursts.controls.shown(simulation.camera_rgb), np.float32)
        return torch.from_numpy(stack_mosaics(simulation.burst)), torch.from_numpy(truth)
