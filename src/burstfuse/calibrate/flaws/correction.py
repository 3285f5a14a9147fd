"""A sensor's flaws, and how they are taken out of a window of a frame."""

from typing import NamedTuple

import numpy as np

from burstfuse.runtime.arrays import Array, Floats
from burstfuse.runtime.filters import mirrored
from burstfuse.runtime.jit import kernel, loop, rare_kernel

_BAD = 255  # Stands in for the colour of a sample that is waiting for its repair.
# Half of the neighbours within four pixels, nearest first. The other half lie opposite.
_NEAR = (
    np.array(sorted((it for it in np.ndindex(9, 9) if it > (4, 4)), key=lambda it: np.hypot(it[0] - 4, it[1] - 4))) - 4
)


class Lines(NamedTuple):
    """What is wrong with the rows, or with the columns. An array is empty where nothing of its kind is.

    Attributes:
        offsets: The signal that is added to each line.
        gain_errors: (lines, period), the share by which each site of each line reads high.
        strength: A factor on those errors, for each place along the lines.
    """

    offsets: Floats = np.empty(0, np.float32)
    gain_errors: Floats = np.empty((0, 2), np.float32)
    strength: Floats = np.empty(0, np.float32)


class Greens(NamedTuple):
    """The green of even rows less that of odd rows = green * (by_row + by_column) + leaks . (the other two colours).

    Attributes:
        by_row, by_column: A share for each row and column. Both are empty where the greens are equal.
        leaks: (2,), for the colour that shares the even rows with green, and for that of the odd rows.
        parity: That of y + x at green sites.
    """

    by_row: Floats
    by_column: Floats
    leaks: Floats
    parity: int


EQUAL_GREENS = Greens(np.empty(0, np.float32), np.empty(0, np.float32), np.zeros(2, np.float32), 0)


class Flaws(NamedTuple):
    """Everything that is corrected in a frame.

    Attributes:
        defects: (K, 2), the sites (y, x) of bad pixels, in order of rows.
    """

    defects: Array = np.empty((0, 2), np.int64)
    rows: Lines = Lines()
    columns: Lines = Lines()
    greens: Greens = EQUAL_GREENS

    @property
    def patterns(self) -> list[str]:
        """The names of the patterns that were found."""
        found = {
            "row offsets": self.rows.offsets,
            "column offsets": self.columns.offsets,
            "row gains": self.rows.gain_errors,
            "column gains": self.columns.gain_errors,
            "unequal greens": self.greens.by_row,
        }
        return [name for name, values in found.items() if len(values)]


def correct(
    flaws: Flaws, window: Floats, colours: Array, corner: tuple[int, int], shape: tuple[int, int], unit: float
) -> None:
    """Correct an (H, W) window in place. It starts at `corner` of a frame of `shape`, and a signal of 1 is `unit`."""
    for axis, lines in enumerate((flaws.rows, flaws.columns)):
        correct_lines(lines, axis, window, corner, unit)
    if len(flaws.defects):
        _repair(window, colours, corner, shape, flaws.defects)
    if len(flaws.greens.by_row):
        _even_greens(window, corner, *flaws.greens)


def correct_lines(lines: Lines, axis: int, window: Floats, corner: tuple[int, int], unit: float) -> None:
    """Correct the rows (axis 0) or the columns (axis 1) of a window in place."""
    if len(lines.offsets):
        offsets = np.empty(window.shape[axis], np.float32)
        _take_off_offsets(window, corner[axis], lines.offsets, np.float32(unit), axis == 1, offsets)
    if len(lines.gain_errors):
        _undo_gains(window, corner, lines.gain_errors, lines.strength, axis == 1)


@rare_kernel
def _take_off_offsets(
    window: Floats, start: int, offsets: Floats, unit: np.float32, of_columns: bool, own: Floats
) -> None:
    """Subtract each line's offset. `own` is room for those of the window."""
    for line in range(len(own)):
        own[line] = unit * offsets[mirrored(start + line, len(offsets))]
    for y in range(len(window)):
        row = window[y]
        for x in range(len(row)):
            row[x] -= own[x] if of_columns else own[y]


@rare_kernel
def _undo_gains(window: Floats, corner: tuple[int, int], errors: Floats, strength: Floats, of_columns: bool) -> None:
    """Divide the samples of each flawed line by 1 + error * strength."""
    axis, period = int(of_columns), errors.shape[1]
    for line in range(window.shape[axis]):
        own = errors[mirrored(corner[axis] + line, len(errors))]
        is_flawed = False
        for site in range(period):
            is_flawed |= own[site] != 0
        if is_flawed:
            for along in range(window.shape[1 - axis]):
                place = mirrored(corner[1 - axis] + along, len(strength))
                y, x = (along, line) if of_columns else (line, along)
                window[y, x] /= 1 + own[place % period] * strength[place]


@rare_kernel
def _even_greens(
    window: Floats, corner: tuple[int, int], by_row: Floats, by_column: Floats, leaks: Floats, parity: int
) -> None:
    """Move each green by half of the difference that `Greens` describes. The window starts on even coordinates."""
    height, width = window.shape
    across, half = np.empty(width, np.float32), np.float32(0.5)
    for x in range(width):
        across[x] = by_column[mirrored(corner[1] + x, len(by_column))]
    for y in range(1, height - 1):
        row, above, below, down = window[y], window[y - 1], window[y + 1], by_row[mirrored(corner[0] + y, len(by_row))]
        sign, beside, upright = half if y % 2 else -half, half * leaks[y % 2], half * leaks[1 - y % 2]
        for x in range(2 - (y + parity) % 2, width - 1, 2):
            leaked = beside * (row[x - 1] + row[x + 1]) + upright * (above[x] + below[x])
            row[x] += sign * (row[x] * (down + across[x]) + leaked)


@kernel
def _repair(window: Floats, colours: Array, corner: tuple[int, int], shape: tuple[int, int], defects: Array) -> None:
    """Replace the bad samples, and their images where the window mirrors the frame."""
    height, width = window.shape
    # Rows beyond the frame show rows up to as far inside it.
    first = _first_from(defects, min(corner[0], 2 * shape[0] - 1 - corner[0] - height))
    last = _first_from(defects, max(corner[0] + height, 1 - corner[0]))
    found, count = np.empty((4 * (last - first), 3), np.int64), 0
    for index in range(first, last):
        row, column = defects[index, 0], defects[index, 1]
        for y in (row - corner[0], -row - corner[0], 2 * shape[0] - 2 - row - corner[0]):
            for x in (column - corner[1], -column - corner[1], 2 * shape[1] - 2 - column - corner[1]):
                if 0 <= y < height and 0 <= x < width and colours[y, x] != _BAD and count < len(found):
                    found[count, 0], found[count, 1], found[count, 2] = y, x, colours[y, x]
                    colours[y, x], count = _BAD, count + 1
    for index in range(count):
        y, x = found[index, 0], found[index, 1]
        window[y, x] = _interpolated(window, colours, y, x, found[index, 2])
    for index in range(count):
        colours[found[index, 0], found[index, 1]] = found[index, 2]


@loop
def _first_from(defects: Array, row: int) -> int:
    """Return the index of the first defect in or below a row."""
    low, high = 0, len(defects)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if defects[middle, 0] < row else (low, middle)
    return low


@loop
def _interpolated(window: Floats, colours: Array, y: int, x: int, colour: int) -> float:
    """Return a mean of the nearest sound samples of a colour. Opposite pairs count the more, the better they agree."""
    height, width = window.shape
    paired = pair_weight = lone = lone_weight = 0.0
    pairs = 0
    for index in range(len(_NEAR)):
        dy, dx = _NEAR[index, 0], _NEAR[index, 1]
        nearness, found, total, difference = 1 / (dy * dy + dx * dx) ** 2, 0, 0.0, 0.0
        for sign in (1, -1):
            i, j = y + sign * dy, x + sign * dx
            if 0 <= i < height and 0 <= j < width and colours[i, j] == colour:
                found, total, difference = found + 1, total + window[i, j], difference + sign * window[i, j]
        lone, lone_weight = lone + nearness * total, lone_weight + nearness * found
        if found == 2 and dy * dy + dx * dx <= 8:
            weight = nearness / (difference**2 + (0.02 * total) ** 2 + 1e-12)
            paired, pair_weight, pairs = paired + weight * total, pair_weight + 2 * weight, pairs + 1
    return paired / pair_weight if pairs else lone / lone_weight if lone_weight else window[y, x]
