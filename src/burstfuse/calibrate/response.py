"""A camera's tone curve, from the values that the same parts of a scene have in pictures of unequal exposure.

After Debevec and Malik (1997), but on matched quantiles (Grossberg and Nayar 2003) of the aligned pictures, which
neither noise nor a slight misalignment biases. The unknown is a smooth factor on the curve that the files declare.
"""

from collections.abc import Sequence
from itertools import pairwise

import cv2
import numpy as np

from burstfuse.calibrate.exposure import LEAST_BRACKET_EV
from burstfuse.runtime.arrays import Array, Floats

_SKETCH_PIXELS, _PIXELS_IN_ALL = 80_000, 4_000_000
_QUANTILES, _LEAST_MATCHES, _KNOTS = 400, 8, 25
_USABLE = 6 / 255, 251 / 255
# Standard errors: of a matched value, of a stated ratio's log, of the factor's log, and of its bend at a knot.
_VALUE_ERROR, _STATED_ERROR, _FACTOR_ERROR, _BEND_ERROR = 1.5 / 255, 0.02, 1.0, 0.02
_STRAY = 10 / 255  # A pixel this far from its quantile's match shows something that moved.
_LEAST_STILL = 0.1
_USUAL_MISFIT, _MOST_MISFIT = 1.0, 2.0  # In standard errors. Beyond the second, a compromise is no help.
_PLAUSIBLE_POWERS = 0.35, 2.5  # The stated stops over those that the declared curve gives.


def sketch(pixels: Array, count: int) -> Floats:
    """Return a small copy, from 0 to 1, of one of `count` pictures of (H, W, channels)."""
    most = min(_SKETCH_PIXELS, _PIXELS_IN_ALL / count)
    step = int(np.ceil(np.sqrt(pixels.shape[0] * pixels.shape[1] / most)))
    sparse = max(step // 3, 1)  # A mean over a wide area would mix light and shade, which the curve treats unequally.
    shape = max(pixels.shape[1] // step, 8), max(pixels.shape[0] // step, 8)
    small = cv2.resize(pixels[::sparse, ::sparse].astype(np.float32), shape, interpolation=cv2.INTER_AREA)
    return np.atleast_3d(small) / np.float32(np.iinfo(pixels.dtype).max)


def recover_curve(
    sketches: Sequence[Floats], stated: Sequence[float | None], declared: Array
) -> tuple[Array, tuple[str, ...]]:
    """Return the light at evenly spaced stored values, from 0 to 1, and notes. Only a bracket changes `declared`."""
    levels = np.linspace(0, 1, len(declared))
    logs = np.log(declared + 1e-7)
    # Of the pictures that are about equally bright, one is enough.
    order, chain = sorted(range(len(sketches)), key=lambda index: sketches[index].mean()), list[int]()
    light = [np.interp(sketch.mean(), levels, logs) for sketch in sketches]
    for index in order:
        if not chain or light[index] - light[chain[-1]] > 0.2:
            chain.append(index)
    pairs = []
    for dark, bright in pairwise(chain):
        matches = _matches(sketches[dark], sketches[bright])
        if matches.shape[1] < _LEAST_MATCHES:
            continue
        seen = float(np.median(np.diff(np.interp(matches, levels, logs), axis=0)))
        ours, theirs = stated[bright], stated[dark]
        step = float(np.log(ours / theirs)) if ours and theirs else 0.0
        if seen > LEAST_BRACKET_EV * np.log(2):
            pairs.append((matches, step if _PLAUSIBLE_POWERS[0] < step / seen < _PLAUSIBLE_POWERS[1] else None))
    if not pairs:
        return declared, ()
    factor, misfit = _fit(pairs, levels, logs)
    curve = declared * np.exp(factor - factor[-1])
    notes = ("The pictures share no one tone curve, so tones may be off; turn off the camera's adaptive contrast.",)
    if misfit > _MOST_MISFIT or (np.maximum.accumulate(curve) > 1.02 * curve + 1e-6).any():
        return declared, notes
    return np.minimum(np.maximum.accumulate(curve), 1), notes if misfit > _USUAL_MISFIT else ()


def _matches(dark: Floats, bright: Floats) -> Array:
    """Return (2, K) values that show the same light in two pictures."""
    fractions = np.linspace(0, 1, _QUANTILES)

    def quantiles(values: Array) -> Array:
        return np.sort(values, None)[np.rint(fractions * (values.size - 1)).astype(int)]

    def brightened(values: Array) -> Floats:
        return np.interp(values, quantiles(dark), quantiles(bright)).astype(np.float32)

    window = cv2.createHanningWindow(dark.shape[1::-1], cv2.CV_32F)
    shift = np.rint(cv2.phaseCorrelate(brightened(dark).mean(2), bright.mean(2), window)[0][::-1])
    if (abs(shift) < np.divide(dark.shape[:2], 4)).all():
        dark, bright = (
            image[tuple(slice(max(by, 0), min(by, 0) or None) for by in (sign * shift).astype(int).tolist())]
            for image, sign in ((dark, -1), (bright, 1))
        )
    # A camera shifts the other colours where one clips, and vivid ones most.
    vividness = np.ptp(bright, axis=2) + np.ptp(dark, axis=2)
    still = (abs(brightened(dark) - bright).max(2) < _STRAY) & (vividness <= np.quantile(vividness, 0.8))
    if still.mean() < _LEAST_STILL:  # No curve takes one to the other, as after local tone mapping.
        return np.empty((2, 0))
    dark, bright = dark[still], bright[still]
    usable = (dark + bright > 2 * _USABLE[0]) & (dark + bright < 2 * _USABLE[1])
    if usable.sum() < _QUANTILES:
        return np.empty((2, 0))
    ours, theirs = np.sort(dark[usable]), np.sort(bright[usable])
    # Evenly spread over the tones, so that a large plain area does not outvote the rest.
    picks = np.unique(np.searchsorted(ours + theirs, np.linspace(0, 2, 100)).clip(0, len(ours) - 1))
    picks = picks[(picks > 20) & (picks < len(ours) - 20) & (ours[picks] > _USABLE[0]) & (theirs[picks] < _USABLE[1])]
    return np.stack([ours[picks], theirs[picks]])


def _fit(pairs: Sequence[tuple[Array, float | None]], levels: Array, logs: Array) -> tuple[Array, float]:
    """Return the log of the factor at `levels`, and the median misfit. Each pair has its stated log ratio, or None."""
    knots = np.linspace(0, 1, _KNOTS)

    def hats(values: Array) -> Array:
        return np.maximum(1 - abs(values[:, None] - knots) * (_KNOTS - 1), 0)

    dark, bright = np.concatenate([matches for matches, _ in pairs], 1)
    own_pair = np.repeat(np.eye(len(pairs)), [matches.shape[1] for matches, _ in pairs], 0)
    design = np.hstack([hats(bright) - hats(dark), -own_pair])
    target = np.interp(dark, levels, logs) - np.interp(bright, levels, logs)
    slope = np.gradient(logs, levels)
    error = _VALUE_ERROR * np.hypot(np.interp(dark, levels, slope), np.interp(bright, levels, slope)) + 0.005
    terms = np.eye(_KNOTS + len(pairs))
    known = [index for index, (_, step) in enumerate(pairs) if step]
    # A toe and a shoulder bend more than the mid-tones do.
    bends = np.diff(terms[:_KNOTS], 2, 0) / (_BEND_ERROR * (1 + 6 * (2 * knots[1:-1, None] - 1) ** 4))
    priors = np.vstack([terms[_KNOTS:][known] / _STATED_ERROR, terms[:_KNOTS] / _FACTOR_ERROR, bends])
    expected = np.zeros(len(priors))
    expected[: len(known)] = [step / _STATED_ERROR for _, step in pairs if step]
    if not known:
        # Any power of a curve fits as well as the curve, and a flat one best. So the declared one sets the contrast.
        priors = np.vstack([priors, np.r_[hats(np.array([0.95]))[0] - hats(np.array([0.1]))[0], 0 * own_pair[0]] * 1e3])
        expected = np.append(expected, 0)
    misfit = np.zeros(len(dark))
    for _ in range(4):
        weight = 1 / error / np.sqrt(1 + (misfit / 2) ** 2)
        solution = np.linalg.lstsq(np.vstack([design * weight[:, None], priors]), np.r_[target * weight, expected])[0]
        misfit = (design @ solution - target) / error
    return np.interp(levels, knots, solution[:_KNOTS]), float(np.median(abs(misfit)))
