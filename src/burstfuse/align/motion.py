"""The motion between two frames, stored on a coarse grid of nodes."""

from dataclasses import dataclass

import cv2
import numpy as np

from burstfuse.runtime.arrays import Array, Floats

NODE_PX = 16
_FITS, _CLOSE_PX = 6, 0.05  # The rounds of a robust fit, and a misfit that is always believed.


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Motion:
    """The reference's pixel p shows what the frame shows at p + flow(p).

    Flows are (2, rows, columns), (y, x) in sensor pixels. Node (i, j) is at the centre of the reference's
    16 x 16 block (i, j).

    Attributes:
        flow_yx_px: The smooth motion of the scene: camera shake and parallax.
        subject_yx_px: A second motion for subjects that move on their own, or None.
        subject_mask: (rows, columns), where that second motion holds.
    """

    flow_yx_px: Floats
    subject_yx_px: Floats | None = None
    subject_mask: Array | None = None

    @classmethod
    def still(cls, shape: tuple[int, int]) -> Motion:
        return cls(flow_yx_px=np.zeros((2, -(-shape[0] // NODE_PX), -(-shape[1] // NODE_PX)), np.float32))

    def at(self, points_yx: Array) -> Floats:
        """Return the (B, 2) smooth flow at (B, 2) positions in the reference."""
        y, x = ((points_yx + 0.5) / NODE_PX - 0.5).astype(np.float32).T
        return np.stack([sample_nodes(plane, y[None], x[None])[0] for plane in self.flow_yx_px], 1)

    def then(self, onward: Motion) -> Motion:
        """Return this motion followed by one that starts from this motion's frame."""
        y, x = np.indices(self.flow_yx_px.shape[1:], np.float32) + self.flow_yx_px / NODE_PX
        return Motion(flow_yx_px=self.flow_yx_px + np.stack([sample_nodes(plane, y, x) for plane in onward.flow_yx_px]))

    def of_camera(self) -> Motion:
        """Return the smooth surface that most nodes follow, without whatever moves on its own."""
        rows, columns = self.flow_yx_px.shape[1:]
        y, x = (axis.ravel() for axis in np.mgrid[-1 : 1 : rows * 1j, -1 : 1 : columns * 1j])
        terms, flow = surface_terms(y, x), self.flow_yx_px.reshape(2, -1).T
        fitted = np.median(flow, 0)
        for _ in range(_FITS):
            squares = np.square(flow - fitted).sum(1, keepdims=True)
            weight = 1 / (1 + squares / (np.median(squares) + _CLOSE_PX**2))
            fitted = terms @ np.linalg.lstsq(terms * weight, flow * weight)[0]
        return Motion(flow_yx_px=np.ascontiguousarray(fitted.T, np.float32).reshape(2, rows, columns))

    @property
    def shift_yx_px(self) -> tuple[float, float]:
        y, x = self.flow_yx_px.mean((1, 2))
        return float(y), float(x)

    @property
    def rotation_deg(self) -> float:
        """The mean clockwise turn of the frame's content."""
        curl = np.diff(self.flow_yx_px[0], axis=1).mean() - np.diff(self.flow_yx_px[1], axis=0).mean()
        return float(np.degrees(curl / (2 * NODE_PX)))


def surface_terms(y: Array, x: Array) -> Array:
    """Return the (K, 6) terms of a quadratic surface, the three of a plane first."""
    return np.stack([y**0, y, x, y * y, y * x, x * x], 1)


def sample_nodes(plane: Array, rows: Array, columns: Array) -> Floats:
    """Interpolate a plane of nodes at 2-D arrays of fractional node positions."""
    return cv2.remap(plane, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def enlarge_nodes(planes: Floats, shape: tuple[int, ...], factor: int = 2) -> Floats:
    """Interpolate (C, rows, columns) onto a grid `factor` times as fine, cut to `shape`."""
    larger = [cv2.resize(plane, None, fx=factor, fy=factor, interpolation=cv2.INTER_LINEAR) for plane in planes]
    return np.stack([plane[: shape[0], : shape[1]] for plane in larger])
