"""The eight symmetries of a square, for augmentation and the self-ensemble."""

from typing import NamedTuple

import numpy as np

from burstfuse.runtime.arrays import Array


class Turn(NamedTuple):
    """Flips, and then a transposition. Each field is 0 or 1."""

    flip_y: int
    flip_x: int
    transpose: int

    @property
    def inverse(self) -> Turn:
        return Turn(self.flip_x, self.flip_y, 1) if self.transpose else self

    @property
    def grbg_offset(self) -> tuple[int, int]:
        """Where (y, x) an even-sized crop of a GRBG mosaic must start to be GRBG again once it is turned."""
        return self.flip_y ^ self.transpose, self.flip_x ^ self.transpose

    def apply(self, image: Array) -> Array:
        """Return a turned view of an (H, W, ...) image."""
        image = image[:: 1 - 2 * self.flip_y, :: 1 - 2 * self.flip_x]
        return image.swapaxes(0, 1) if self.transpose else image

    def apply_to_cells(self, cells: Array, pixel_planes: int) -> Array:
        """Turn (h, w, C) cells, whose first channels are the four pixels of each of `pixel_planes` planes."""
        return self.apply(cells).take(self.cell_order(cells.shape[2], pixel_planes), 2)

    def cell_order(self, channels: int, pixel_planes: int) -> Array:
        """Return where each channel of such cells comes from."""
        order, sites = np.arange(channels), self.apply(np.arange(4).reshape(2, 2)).ravel()
        order[: 4 * pixel_planes] = (4 * np.arange(pixel_planes)[:, None] + sites).ravel()
        return order


TURNS = tuple(Turn(*(int(bit) for bit in bits)) for bits in np.ndindex(2, 2, 2))
