"""EXIF orientation."""

from burstfuse.runtime.arrays import Array


def upright(image: Array, orientation: int) -> Array:
    """Return a view of an (H, W, ...) image turned as its EXIF orientation says.

    >>> import numpy as np
    >>> upright(np.array([[1, 2], [3, 4]]), 6).tolist()
    [[3, 1], [4, 2]]
    """
    if orientation in (3, 4, 6, 7):
        image = image[::-1]
    if orientation in (2, 3, 7, 8):
        image = image[:, ::-1]
    return image.swapaxes(0, 1) if orientation >= 5 else image
