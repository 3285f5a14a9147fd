"""One exposure, white balance and tone curve for all the bursts of a card."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from burstfuse.card.batch import Job
from burstfuse.core.burst import Burst, Camera
from burstfuse.errors import BurstfuseError, InputError
from burstfuse.image.capture import stated_exposure
from burstfuse.image.fused import FusedImage
from burstfuse.options import MOST_EXPOSURE_EV, Finish, Options
from burstfuse.pipeline import fuse
from burstfuse.render.metering import fit_tone_map
from burstfuse.render.picture import THUMBNAIL_PX, reduced
from burstfuse.render.tonemap import ToneMap
from burstfuse.runtime.naming import named
from burstfuse.runtime.progress import tracked

_MOST_SAMPLES = 7
_REDUCTION = 4

Read = Callable[[Sequence[Path], Sequence[float] | None], Burst]


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Uniform:
    """What all results share.

    Attributes:
        wb: The red and blue gains with which to read each burst.
        exposure: The stated exposure at which every result is shown, if the files state any.
        tones: For a result of that exposure.
    """

    camera: Camera
    wb: Sequence[float] | None
    exposure: float | None
    tones: ToneMap

    def applied(self, image: FusedImage, finish: Finish) -> tuple[Finish, ToneMap]:
        """Return what gives an image the common look: a finish for linear files, and tones for pictures."""
        name, stops = image.analysis.frames[image.analysis.reference].frame.name, _stops_to(self.exposure, image)
        remedy = f"merge it without {named('uniform', True)}"
        if image.camera.name != self.camera.name:
            raise InputError(f"{name} is from another camera than the card's first burst; {remedy}.")
        if abs(finish.exposure_ev + stops) > MOST_EXPOSURE_EV:
            raise InputError(f"{name} is exposed {abs(stops):.0f} stops from the card's other bursts; {remedy}.")
        return replace(finish, exposure_ev=finish.exposure_ev + stops), self.tones.brightened(stops)


def fit_uniform(
    jobs: Sequence[Job], read: Read, wb: Sequence[float] | None, merging: Options, finish: Finish
) -> Uniform:
    """Meter a few bursts from all over the card. Every shard and every resumed run picks the same ones."""
    images: list[FusedImage] = []
    picks = np.linspace(0, len(jobs) - 1, min(len(jobs), _MOST_SAMPLES)).round().astype(int).tolist()
    for index in tracked(picks, "Metering"):
        with suppress(BurstfuseError):  # The burst gets its line when its turn comes.
            image = fuse(read(jobs[index].frames, wb), merging, preview=_REDUCTION)
            if not images and wb is None and not image.camera.monochrome:
                wb = (1 / image.camera.colour.neutral[::2]).tolist()
            if not images or image.camera.name == images[0].camera.name:
                images.append(image)
    if not images:
        raise InputError(f"No burst could be metered; leave out {named('uniform', True)} to see why.")
    middle = sorted(images, key=lambda it: stated_exposure(it.analysis) or 0)[len(images) // 2]
    exposure = stated_exposure(middle.analysis)
    parts = [reduced(it, THUMBNAIL_PX) * np.float32(2 ** _stops_to(exposure, it)) for it in images]
    pooled = np.concatenate([part.reshape(3, 1, -1) for part in parts], 2)
    tones = fit_tone_map(pooled, finish, middle.capture, is_local=False)
    return Uniform(camera=middle.camera, wb=wb, exposure=exposure, tones=tones)


def _stops_to(exposure: float | None, image: FusedImage) -> float:
    own = stated_exposure(image.analysis)
    return float(np.log2(exposure / own)) if exposure and own else 0.0
