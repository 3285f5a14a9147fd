"""Dark frames and flat fields: a sensor's fixed pattern and glow, and the shading and dust in front of it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from burstfuse.calibrate.clipping import UNSAFE_FROM, estimate_clipping
from burstfuse.core.burst import Burst, Frame, Header, check_alike
from burstfuse.core.cfa import tile_pattern
from burstfuse.errors import InputError
from burstfuse.runtime.arrays import Array, Floats
from burstfuse.runtime.naming import named
from burstfuse.runtime.parallel import parallel_map
from burstfuse.runtime.spool import Spool

_SAME_EV = 0.15
_BRIGHTEST_DARK, _DARKEST_FLAT, _MOST_CLIPPED = 0.2, 0.02, 0.01  # Two median signals, and a share of the samples.
_SMOOTH_SITES, _WINDOW_SITES, _OUTLIER_SIGMAS = 3.0, 9, 4.0
_SHADING_NODES, _SHADING_BLUR_NODES = 48, 1.0
_LEAST_RESPONSE = 0.1  # A site that answers less than this is dead, and is left to the search for flaws.
_MOST_ROUGHNESS = 0.1  # What nine tenths of a flat's sites stay within, once shading and noise are taken out.


class _Dark(NamedTuple):
    """One of the frames of a master dark, and its (layers, H, W) signal."""

    header: Header
    signal: Floats


class Masters:
    """The means of calibration frames, ready to correct any number of bursts.

    A flat is split in two. Its shading is undone after the merge, as a lens's is, so that noise and clipping stay even
    across a frame. Only what is left, dust and each site's own gain, is divided out of the samples.
    """

    def __init__(self, darks: Burst | None, flats: Burst | None) -> None:
        self._examples = [burst.frames[0].header for burst in (darks, flats) if burst]
        _check_suit(self._examples[0], self._examples)
        groups: dict[tuple[float | None, float | None], list[Frame]] = {}
        for frame in darks.frames if darks else ():
            key = next((key for key, (first, *_) in groups.items() if _is_alike(first, frame)), None)
            groups.setdefault(key or (frame.exposure_s, frame.iso), []).append(frame)
        self._darks = [_master_dark(frames) for frames in groups.values()]
        self._flat = self._master_flat(flats.frames) if flats else None

    def applied(self, burst: Burst) -> Burst:
        """Return the burst corrected. Saturated samples stay as they are, so that they are still known as such."""
        _check_suit(burst.frames[0], self._examples)
        for frame in burst.frames:
            if self._darks and self._dark_for(frame) is None:
                raise InputError(
                    f"{frame.name} was taken at {_settings(frame)} but {self._darks[0].header.name} at "
                    f"{_settings(self._darks[0].header)}; add dark frames of its time and ISO to {named('dark')}."
                )

        def corrected(frame: Frame) -> Frame:
            signal, dark = _signal(frame), self._dark_for(frame)
            clip = tile_pattern(estimate_clipping([frame])[frame.cfa], *frame.shape)
            light, camera = signal if dark is None else signal - dark, frame.camera
            if self._flat:
                light = light / self._flat[0]
                camera = replace(camera, lens=replace(camera.lens, gains=self._flat[1]))
            samples = np.where(signal >= UNSAFE_FROM * clip, signal, np.minimum(light, clip))
            samples *= np.float32(frame.range_dn)
            samples += tile_pattern(frame.black_dn, *frame.shape)
            return replace(frame, samples=spool.keep(np.ascontiguousarray(samples, np.float32)), camera=camera)

        with Spool(len(burst.frames)) as spool:
            return replace(burst, frames=tuple(parallel_map(corrected, burst.frames, "Correcting")))

    def _dark_for(self, frame: Header) -> Floats | None:
        return next((it.signal for it in self._darks if _is_alike(it.header, frame)), None)

    def _master_flat(self, frames: Sequence[Frame]) -> tuple[Floats, Floats]:
        """Return each site's response over its surroundings', and the (3, rows, columns) gains that undo shading."""
        first, moments = frames[0], _Moments()
        for frame in frames:
            signal, dark = _signal(frame), self._dark_for(frame)
            is_clipped = np.mean(signal >= UNSAFE_FROM * min(frame.stated_clip)) > _MOST_CLIPPED
            signal -= 0 if dark is None else dark
            if is_clipped or (level := _median(signal)) < _DARKEST_FLAT:
                raise InputError(
                    f"{frame.name} is clipped or too dark for a flat; expose flats to about half of white."
                )
            moments.add(signal / np.float32(level))
        response, (height, width) = moments.denoised(first.period), first.shape
        nodes = [max(round(_SHADING_NODES * side / max(first.shape)), 2) for side in (width, height)]
        colours, gains = tile_pattern(first.cfa, height, width), np.empty((3, *nodes[::-1]), np.float32)
        for colour in range(3):
            own = (colours == colour) | first.camera.monochrome
            sums, counts = (
                cv2.resize(it.sum(0, np.float32), nodes, interpolation=cv2.INTER_AREA) for it in (response * own, own)
            )
            shading = cv2.GaussianBlur(sums / np.maximum(counts, 1e-6), (0, 0), _SHADING_BLUR_NODES)
            gains[colour] = 1 / np.maximum(shading, _LEAST_RESPONSE * shading.max())
        for colour, plane in enumerate(gains):
            response *= np.where(colours == colour, _spread(plane, height, width), np.float32(1))
        if np.quantile(abs(cv2.blur(response[0], (6, 6))[::7, ::7] - 1), 0.9) > _MOST_ROUGHNESS:
            raise InputError(f"{first.name} shows a scene, so it is no flat; photograph an evenly lit, plain surface.")
        response[response < _LEAST_RESPONSE] = 1
        # The middle keeps its brightness and its colour, whatever the colour of the flats' light.
        middle = gains[:, *(slice(2 * side // 5, side - 2 * side // 5) for side in gains.shape[1:])]
        return response, gains / middle.mean((1, 2), keepdims=True)


class _Moments:
    """The mean of images, and its noise."""

    def __init__(self) -> None:
        self._count, self._mean, self._squares = 0, np.zeros(1, np.float32), np.zeros(1, np.float32)

    def add(self, image: Floats) -> None:
        self._count, step = self._count + 1, image - self._mean
        self._mean = self._mean + step / np.float32(self._count)
        self._squares = self._squares + step * (image - self._mean)

    def denoised(self, period: int) -> Floats:
        """Return the mean, with its fine pattern kept as far as that exceeds its noise, which it would else pass on."""
        mean, count, window = self._mean.copy(), self._count, (_WINDOW_SITES, _WINDOW_SITES)
        for layer, y, x in np.ndindex(len(mean), period, period) if count > 1 else ():
            sites = np.s_[layer, y::period, x::period]
            fine = mean[sites] - cv2.GaussianBlur(mean[sites], (0, 0), _SMOOTH_SITES)
            noise = cv2.blur(self._squares[sites], window) / np.float32(count * (count - 1))
            doubt = np.minimum(noise / np.maximum(cv2.blur(fine**2, window), 1e-20), 1)
            mean[sites] -= fine * doubt * (fine**2 < _OUTLIER_SIGMAS**2 * noise)
        return mean


def _master_dark(frames: Sequence[Frame]) -> _Dark:
    moments = _Moments()
    for frame in frames:
        if _median(signal := _signal(frame)) > _BRIGHTEST_DARK:
            raise InputError(f"{frame.name} is too bright for a dark frame; take darks with the lens capped.")
        moments.add(signal)
    return _Dark(frames[0].header, moments.denoised(frames[0].period))


def _signal(frame: Frame) -> Floats:
    with frame.reading() as samples:
        return (samples - tile_pattern(frame.black_dn, *frame.shape)) / np.float32(frame.range_dn)


def _median(signal: Floats) -> float:
    """Of the means of neighbours, so that whole counts and a mosaic's colours do not make it jump."""
    return float(np.median(cv2.blur(signal[len(signal) // 2], (6, 6))[::7, ::7]))


def _spread(nodes: Floats, height: int, width: int) -> Array:
    """Interpolate a grid that runs from edge to edge, as a lens's gains do."""
    down, across = ((count - 1) / side for count, side in zip(nodes.shape, (height, width), strict=True))
    y, x = ((np.arange(side) + 0.5) * step for side, step in ((height, down), (width, across)))
    rows, columns = (
        np.maximum(1 - abs(at[:, None] - np.arange(n)), 0) for at, n in zip((y, x), nodes.shape, strict=True)
    )
    return rows.astype(np.float32) @ nodes @ columns.T.astype(np.float32)


def _is_alike(dark: Header, frame: Header) -> bool:
    """What a file does not state is taken to agree."""
    pairs = (dark.exposure_s, frame.exposure_s), (dark.iso, frame.iso)
    return all(abs(np.log2(ours / theirs)) < _SAME_EV for ours, theirs in pairs if ours and theirs)


def _settings(frame: Header) -> str:
    stated = {"{:g} s": frame.exposure_s, "ISO {:g}": frame.iso}
    return ", ".join(form.format(value) for form, value in stated.items() if value)


def _check_suit(frame: Header, examples: Sequence[Header]) -> None:
    for it in (frame, *examples):
        if it.development:
            raise InputError(f"{it.name} is a developed picture; {named('dark')} and {named('flat')} need RAW frames.")
        check_alike(it, frame, "take darks and flats with the same camera and settings")
