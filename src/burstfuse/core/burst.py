"""What the readers produce and every later stage consumes."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import NamedTuple

import numpy as np

from burstfuse.core.cfa import cfa_name
from burstfuse.core.colour import CameraColour
from burstfuse.core.tags import Directory, Tag
from burstfuse.core.tiles import Box
from burstfuse.errors import InputError
from burstfuse.runtime.arrays import Array, Floats
from burstfuse.runtime.spool import release

MAX_FRAMES = 1024
MAX_PIXELS = 200_000_000
MIN_SIDE = 32
_FINGERPRINT_ROWS = 16


class Exif(NamedTuple):
    """The tags that describe a shot, by their directory."""

    main: tuple[Tag, ...] = ()
    photo: tuple[Tag, ...] = ()
    gps: tuple[Tag, ...] = ()

    @property
    def photo_directory(self) -> Directory:
        return Directory(self.photo)


class Development(NamedTuple):
    """What is left of a picture's development once its tone curve is undone.

    Attributes:
        black: The signal below which the picture is as good as black.
        step: Between its stored values, as a share of white.
    """

    black: float
    step: float


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Lens:
    """The corrections that a DNG asks for.

    Attributes:
        gains: (3, rows, columns), on a grid from edge to edge of the frame.
        warp: (3, 8): each colour's six terms of WarpRectilinear, and the centre's x and y as shares of the frame.
    """

    gains: Floats | None = None
    warp: Array | None = None


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Camera:
    """What it takes to show a frame as its camera would.

    Attributes:
        crop: The default crop as (top, left, height, width), or None for the whole frame.
        user_crop: The (top, left, bottom, right) that is shown, as shares of the default crop.
        scale: The factors (y, x) that make the pixels square.
        orientation: The EXIF orientation, 1 to 8.
        dng_tags: Colour tags of a DNG input, to be copied into a DNG output.
        gain_table: Its ProfileGainTableMap, likewise; see `burstfuse.formats.gain_table`.
        baseline_ev: The input's BaselineExposure, with its offset.
        lift_ev: The stops that an earlier merge asks editors to add to its reference's brightness.
        shadow_scale: The input's ShadowScale.
        monochrome: The sensor has no colour filters. Its frames are labelled as Bayer all the same.
    """

    make: str = ""
    model: str = ""
    colour: CameraColour = field(default_factory=CameraColour)
    crop: tuple[int, int, int, int] | None = None
    user_crop: tuple[float, float, float, float] | None = None
    scale: tuple[float, float] = (1.0, 1.0)
    orientation: int = 1
    dng_tags: tuple[Tag, ...] = ()
    gain_table: Tag | None = None
    baseline_ev: float = 0.0
    lift_ev: float = 0.0
    shadow_scale: float = 1.0
    monochrome: bool = False
    exif: Exif = field(default_factory=Exif)
    lens: Lens = field(default_factory=Lens)

    def __repr__(self) -> str:
        return f"<Camera {self.name or 'unknown'}>"

    @property
    def name(self) -> str:
        brand = self.make.split(" ")[0]
        return self.model if self.model.startswith(brand) else f"{self.make} {self.model}".strip()

    def shown(self, shape: tuple[int, ...]) -> Box:
        """Return the part of a frame that a picture shows."""
        top, left, height, width = self.crop or (0, 0, *shape)
        edges = np.rint(np.multiply(self.user_crop or (0, 0, 1, 1), (height, width) * 2)).astype(int).tolist()
        down, across = min(edges[0], height - 1), min(edges[1], width - 1)
        return Box(top + down, left + across, max(edges[2] - down, 1), max(edges[3] - across, 1))


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Header:
    """All that is known of an exposure but its samples.

    Attributes:
        shape: Its height and width.
        fingerprint: A checksum of a sparse choice of its samples, which tells it from other frames but not from a copy.
        cfa: (layers, period, period) colour indices; see `burstfuse.core.cfa`.
        black_dn: The black level of each site of `cfa`.
        white_dn: The stated white level. A signal is 0 at black and 1 here, wherever the sensor really clips.
        stated_clip: The signal at which the file says that red, green and blue saturate.
        listed_defects: (K, 2), the sites (y, x) that the file itself lists as bad.
        stated_exposure: Time x ISO / f-number squared, or any value proportional to it; only a prior.
        development: None for a sensor's own data.
    """

    name: str
    shape: tuple[int, int] = (0, 0)
    fingerprint: int = 0
    cfa: Array
    black_dn: Floats
    white_dn: float
    stated_clip: tuple[float, float, float] = (1.0, 1.0, 1.0)
    listed_defects: Array = field(default_factory=lambda: np.empty((0, 2), np.int64))
    camera: Camera = field(default_factory=Camera)
    path: Path | None = None
    stated_exposure: float | None = None
    exposure_s: float | None = None
    iso: float | None = None
    development: Development | None = None

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}, {self.shape[1]}x{self.shape[0]}>"

    @property
    def period(self) -> int:
        return self.cfa.shape[1]

    @property
    def range_dn(self) -> float:
        """The number of counts between a signal of 0 and a signal of 1."""
        return self.white_dn - float(self.black_dn.sum()) / self.black_dn.size


@dataclass(frozen=True, slots=True, kw_only=True, eq=False, repr=False)
class Frame(Header):
    """One exposure, in the numbers that the sensor stored. Its `shape` and `fingerprint` follow from them.

    Attributes:
        samples: (layers, H, W), C-contiguous uint16 or float32. In a large burst they are mapped from a file.
    """

    samples: Array

    def __post_init__(self) -> None:
        samples = self.samples
        if not (samples.ndim == 3 and len(samples) == len(self.cfa) and self.black_dn.shape == self.cfa.shape):
            raise ValueError(f"samples {samples.shape}, cfa {self.cfa.shape} and black {self.black_dn.shape} disagree")
        if samples.dtype not in (np.uint16, np.float32) or not samples.flags.c_contiguous:
            raise ValueError(f"samples must be contiguous uint16 or float32, got {samples.dtype}")
        object.__setattr__(self, "shape", samples.shape[1:])
        with self.reading():
            rows = samples[:, :: max(samples.shape[1] // _FINGERPRINT_ROWS, 1)]
            object.__setattr__(self, "fingerprint", zlib.crc32(rows.tobytes()))
        check_size(self.name, *self.shape)
        if not -self.white_dn < self.black_dn.min() <= self.black_dn.max() < self.white_dn < np.inf:
            raise InputError(
                f"{self.name}: its white level ({self.white_dn:g}) is not above its black level "
                f"({self.black_dn.max():g}); correct the levels."
            )

    @property
    def header(self) -> Header:
        return Header(**{it.name: getattr(self, it.name) for it in fields(Header)})

    @contextmanager
    def reading(self) -> Iterator[Array]:
        """Lend the samples, as every stage takes them. Only the windows that are read take memory, until the end."""
        try:
            yield self.samples
        finally:
            release(self.samples)


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Burst:
    """Frames of one scene from one camera, in the order given.

    Attributes:
        reference: The frame that the source itself names as the reference, if any.
        notes: What the reader had to guess.
    """

    frames: tuple[Frame, ...]
    reference: int | None = None
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        check_count(len(self.frames))
        for frame in self.frames[1:]:
            check_alike(frame, self.frames[0], "remove one from the burst")

    def __repr__(self) -> str:
        return f"<Burst of {len(self.frames)}, {', '.join(filter(None, _traits(self.frames[0])))}>"


def check_alike(frame: Header, other: Header, remedy: str) -> None:
    for ours, theirs in zip(_traits(frame), _traits(other), strict=True):
        if ours and theirs and ours != theirs:
            raise InputError(f"{frame.name} is {ours} but {other.name} is {theirs}; {remedy}.")


def _traits(frame: Header) -> tuple[str, ...]:
    camera = frame.camera.name and f"from a {frame.camera.name}"
    return camera, f"{frame.shape[1]}x{frame.shape[0]}", f"in {cfa_name(frame.cfa)} layout"


def check_count(count: int) -> None:
    if not 1 <= count <= MAX_FRAMES:
        raise InputError(f"A burst has 1 to {MAX_FRAMES} frames, but {count} were given; pass the frames of one burst.")


def check_size(name: str, height: int, width: int) -> None:
    if min(height, width) < MIN_SIDE or height * width > MAX_PIXELS:
        raise InputError(
            f"{name} is {width}x{height}; use frames of at least {MIN_SIDE} pixels a side "
            f"and at most {MAX_PIXELS // 10**6} megapixels."
        )
