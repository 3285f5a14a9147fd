"""What is known of each frame, and a frame that is ready to be merged."""

from dataclasses import dataclass, fields

from burstfuse.align.motion import Motion
from burstfuse.calibrate.flaws.correction import Flaws
from burstfuse.calibrate.noise import NoiseModel
from burstfuse.calibrate.sensor import Sensor
from burstfuse.core.burst import Frame, Header
from burstfuse.options import Moving
from burstfuse.runtime.arrays import Floats

_NO_FLAWS = Flaws()


@dataclass(frozen=True, slots=True, kw_only=True, eq=False, repr=False)
class FrameAnalysis:
    """What was measured and decided about one frame.

    Attributes:
        frame: The frame without its samples.
        exposure: Relative to the reference. It is only a rough figure for a dropped frame.
        clipped: The share of samples that are saturated.
        motion: From the reference to this frame, or None if the frame is dropped.
        blur_px2: Blur beyond the reference's, as a variance per axis; negative for a sharper frame.
        dropped: Why the frame is left out, or None.
        odd: The share of the picture in which it differs from frames that agree, if that is unusually large; else 0.
        flaws: The bad pixels and patterns of its sensor.
        fringes: The lens's lateral chromatic aberration, if it is corrected; see `burstfuse.calibrate.fringes`.
        moving: What the result shows of whatever moves; see `Options`.
    """

    frame: Header
    sensor: Sensor
    exposure: float
    clipped: float
    motion: Motion | None
    blur_px2: float
    dropped: str | None
    odd: float
    flaws: Flaws = _NO_FLAWS
    fringes: Floats | None = None
    moving: Moving = "keep"

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.frame.name}, {self.dropped or f'exposure {self.exposure:.4g}'}>"

    @property
    def noise(self) -> NoiseModel:
        """The frame's noise in units of radiance."""
        return self.sensor.noise.divided_by(self.exposure)

    @property
    def ceiling(self) -> float:
        """The radiance at which green clips."""
        return float(self.sensor.clip[1]) / self.exposure


@dataclass(frozen=True, slots=True, kw_only=True, eq=False, repr=False)
class Source(FrameAnalysis):
    """The analysis of a frame that is not dropped, joined to its samples.

    Attributes:
        peers: Of the reference, where the frames vote on what is shown: the others, in the order taken.
    """

    frame: Frame
    motion: Motion
    peers: tuple[Source, ...] = ()

    @classmethod
    def of(cls, found: FrameAnalysis, frame: Frame) -> Source:
        return cls(frame=frame, **{it.name: getattr(found, it.name) for it in fields(found) if it.name != "frame"})
