"""Rectangles of the image, and the split of the image into overlapping tiles."""

from itertools import pairwise
from typing import NamedTuple

# Tiles start on multiples of this, so that nodes, cells and pyramid levels fall alike in every tile.
GRID_PX = 16


class Box(NamedTuple):
    top: int
    left: int
    height: int
    width: int

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.top + self.height), slice(self.left, self.left + self.width)

    @property
    def grid_slices(self) -> tuple[slice, ...]:
        """The squares of the grid that this box touches."""
        return tuple(slice(span.start // GRID_PX, -(-span.stop // GRID_PX)) for span in self.slices)

    def grown(self, margin: int, shape: tuple[int, int]) -> Box:
        """Return this box with a margin of whole squares of the grid, cut to the image's shape rounded up to even."""
        margin = -(-margin // GRID_PX) * GRID_PX
        top, left = max(self.top - margin, 0), max(self.left - margin, 0)
        bottom = min(self.top + self.height + margin, shape[0] + shape[0] % 2)
        right = min(self.left + self.width + margin, shape[1] + shape[1] % 2)
        return Box(top, left, bottom - top, right - left)

    def within(self, outer: Box) -> Box:
        """Return this box in the coordinates of `outer`."""
        return Box(self.top - outer.top, self.left - outer.left, self.height, self.width)

    def out_of(self, outer: Box) -> Box:
        """Undo `within`."""
        return Box(self.top + outer.top, self.left + outer.left, self.height, self.width)


def split(shape: tuple[int, int], side: int) -> list[Box]:
    """Cover an image with nearly equal tiles of at most about `side` pixels a side.

    >>> split((40, 100), 64)
    [Box(top=0, left=0, height=40, width=48), Box(top=0, left=48, height=40, width=52)]
    """
    spans = []
    for length in shape:
        count, squares = -(-length // side), -(-length // GRID_PX)
        edges = [min(index * squares // count * GRID_PX, length) for index in range(count + 1)]
        spans.append([(start, stop - start) for start, stop in pairwise(edges)])
    return [Box(top, left, height, width) for top, height in spans[0] for left, width in spans[1]]
