"""The look: what turns merged radiance into the challenge's display-encoded ground truth."""

import json
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np

from burstfuse.core.colour import encode_srgb
from burstfuse.errors import InputError
from burstfuse.formats.write.target import write_bytes
from burstfuse.runtime.arrays import Array, Floats
from burstfuse.runtime.jit import kernel
from burstfuse.runtime.naming import named

VERSION = 1
# The curve's knots are evenly spaced in this root, where any usual tone curve is nearly straight.
GAMMA = 2.4
KNOTS, _FINE_KNOTS = 65, 1025


def _srgb_curve() -> Array:
    return encode_srgb(np.linspace(0, 1, KNOTS) ** GAMMA)


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Look:
    """display = curve((gain * matrix @ rgb) ** (1 / GAMMA)), clipped to [0, 1]. The default is plain sRGB.

    Attributes:
        curve: Rising display values at even steps from 0 to 1, joined by straight lines.
    """

    gain: float = 1.0
    matrix: Array = field(default_factory=lambda: np.eye(3))
    curve: Array = field(default_factory=_srgb_curve)

    def __post_init__(self) -> None:
        if not 0 < self.gain < np.inf:
            raise ValueError("its gain is not a positive number")
        if self.matrix.shape != (3, 3) or not np.isfinite(self.matrix).all() or np.linalg.matrix_rank(self.matrix) < 3:
            raise ValueError("its matrix is not an invertible 3 x 3 matrix")
        curve = self.curve
        if curve.ndim != 1 or len(curve) < 2 or not np.isfinite(curve).all() or (np.diff(curve) < 0).any():
            raise ValueError("its curve is not a rising list of numbers")

    def apply(self, rgb: Floats) -> Floats:
        """Return display values for (H, W, 3) radiance."""
        root = np.maximum(cv2.transform(rgb, self.gain * self.matrix), 0) ** np.float32(1 / GAMMA)
        _follow_curve(root.reshape(-1), self.curve.astype(np.float32))
        return root

    def invert(self, display: Floats) -> Floats:
        """Return the radiance of (H, W, 3) display values."""
        mixed = np.interp(display, self.curve, np.linspace(0, 1, len(self.curve))) ** GAMMA
        return cv2.transform(mixed.astype(np.float32), np.linalg.inv(self.gain * self.matrix))

    @classmethod
    def of_gamma(cls, gamma: float) -> Look:
        """Return the look whose display value is radiance to the power 1 / `gamma`."""
        if not 0.2 <= gamma <= 5:
            raise InputError(f"{named('gamma', gamma)} is out of range; give 0.2 to 5.")
        return cls(curve=np.linspace(0, 1, _FINE_KNOTS) ** (GAMMA / gamma))

    def to_json(self) -> bytes:
        facts = {"version": VERSION, "gain": self.gain, "matrix": self.matrix.tolist(), "curve": self.curve.tolist()}
        return json.dumps(facts, indent=1).encode()

    def save(self, path: Path, *, force: bool = False) -> None:
        write_bytes(path, self.to_json(), force=force)


@kernel
def _follow_curve(values: Floats, curve: Floats) -> None:
    """Interpolate in place. `np.interp` would search for each knot, which takes ten times as long."""
    last = len(curve) - 1
    for index in range(len(values)):
        place = min(values[index], 1) * last
        knot = min(max(int(place), 0), last - 1)
        values[index] = min(max(curve[knot] + (place - knot) * (curve[knot + 1] - curve[knot]), 0), 1)


def load_look(path: Path) -> Look:
    remedy = "fit it again with burstfuse calibrate"
    try:
        facts = json.loads(path.read_bytes())
        if int(facts["version"]) != VERSION:
            raise InputError(f"{path} is a look of version {facts['version']!r}, not {VERSION}; upgrade burstfuse.")
        matrix, curve = (np.array(facts[key], np.float64) for key in ("matrix", "curve"))
        return Look(gain=float(facts["gain"]), matrix=matrix, curve=curve)
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}); check the path.") from error
    except KeyError as error:
        raise InputError(f"{path} is not a look: it has no {error}; {remedy}.") from error
    except (ValueError, TypeError, RecursionError) as error:
        raise InputError(f"{path} is not a look: {error}; {remedy}.") from error
