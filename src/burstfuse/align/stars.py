"""Find the stars of a frame, and the smooth motion that takes them to their places in another."""

from typing import NamedTuple

import cv2
import numpy as np

from burstfuse.align.cells import GREY_VARIANCE
from burstfuse.align.motion import NODE_PX, surface_terms
from burstfuse.align.patches import HESSIAN, PULL, measure
from burstfuse.align.pyramid import Level, halve
from burstfuse.calibrate.sensor import Sensor
from burstfuse.core.burst import Frame
from burstfuse.runtime.arrays import Array, Floats

LEAST_STARS = 12
_MOST_STARS, _STARS_FOR_CURVES = 500, 60
# In cells: a star lies within the first square, and the sky around it within the second.
_CORE, _SURROUND = 7, 13
_RING = np.argwhere(np.pad(np.zeros((_CORE, _CORE)), (_SURROUND - _CORE) // 2, constant_values=1)) - _SURROUND // 2
# A star stands this many deviations of noise above the sky, which varies by no more than so many, or a share of it.
_PEAK_SIGMAS, _PLAIN_SIGMAS, _PLAIN_SHARE = 5.0, 3.0, 0.02
_BRIGHTEST_SKY = 0.4
_BANDS, _BAND_ROWS = 6, 72
_LEAST_STAR_SHARE = 0.25  # Of a band's peaks. In a textured scene a few pass for stars by chance.
_PEAKS_AT_ONCE = 2048
_REACH_PX, _TOLERANCES_PX = 48, (3.0, 3.0, 2.0, 2.0, 1.2, 1.2)
_LEAST_MATCHED_SHARE = 0.4
_TERM_DOUBT_PX = 0.3  # What a fit to the stars may be out by, in each term.


class SkyMotion(NamedTuple):
    """A flow, as the (6, 2) factors of `surface_terms` over a frame of `shape`."""

    factors: Array
    shape: tuple[int, int]

    def terms(self, points_yx: Array) -> Array:
        return surface_terms(*(2 * points_yx / self.shape - 1).T)

    def at(self, points_yx: Array) -> Array:
        return self.terms(points_yx) @ self.factors

    def at_nodes(self, nodes: tuple[int, ...]) -> Floats:
        centres = _centres(np.indices(nodes).reshape(2, -1).T)
        return np.ascontiguousarray(self.at(centres).T, np.float32).reshape(2, *nodes)

    def refined(self, level: Level, is_sky: Array) -> SkyMotion:
        """Take one Lucas-Kanade step on the sky's nodes, to which crowded and faint stars add too."""
        normal = measure(level, self.at_nodes(is_sky.shape), is_sky).normal[:, is_sky].astype(np.float64)
        terms = self.terms(_centres(np.argwhere(is_sky)))
        yy, yx, xx = (terms.T * plane @ terms for plane in normal[HESSIAN])
        hessian = np.block([[yy, yx], [yx, xx]]) + np.eye(2 * len(yy)) / _TERM_DOUBT_PX**2
        step = np.linalg.solve(hessian, (normal[PULL] @ terms).ravel())
        return self._replace(factors=self.factors + step.reshape(2, -1).T)


def _centres(nodes_yx: Array) -> Array:
    return (nodes_yx + 0.5) * NODE_PX - 0.5


class _Peaks(NamedTuple):
    """The places that stand clear of noise in a plane of cells, the level around each, and which of them are stars."""

    grey: Floats
    places: Array
    sky: Floats
    is_star: Array


def may_show_stars(frame: Frame, sensor: Sensor) -> bool:
    """Look at a few bands of rows, which costs about the same at any size."""
    tops = np.linspace(0, max(frame.shape[0] - _BAND_ROWS, 0), min(frame.shape[0] // _BAND_ROWS + 1, _BANDS))
    bands = (slice(top, top + _BAND_ROWS) for top in (tops.astype(int) // 6 * 6).tolist())
    found = (_find_peaks(frame, sensor, rows).is_star for rows in bands)
    return sum(int(it.sum()) for it in found if it.sum() >= _LEAST_STAR_SHARE * len(it)) >= LEAST_STARS // 3


def _around(grey: Floats, places: Array, offsets: Array) -> Floats:
    return grey[places[:, :1] + offsets[:, 0], places[:, 1:] + offsets[:, 1]]


def _find_peaks(frame: Frame, sensor: Sensor, rows: slice) -> _Peaks:
    with frame.reading() as samples:
        grey = (halve(samples[len(samples) // 2, rows]) - frame.black_dn.mean()) / np.float32(frame.range_dn)
    if frame.period == 6:
        grey = cv2.blur(grey, (3, 3))
    height, edge = grey - cv2.blur(grey, (_SURROUND, _SURROUND)), _SURROUND // 2
    is_peak = (height > 0) & (grey == cv2.dilate(grey, np.ones((_CORE, _CORE), np.uint8)))
    places = np.transpose(np.divmod(np.flatnonzero(is_peak), grey.shape[1]))
    places = places[((places >= edge) & (places < np.subtract(grey.shape, edge))).all(1)]
    deviation = np.sqrt(GREY_VARIANCE * sensor.noise.variance(grey[*places.T] - height[*places.T]))
    is_clear = height[*places.T] > _PEAK_SIGMAS * deviation
    places, deviation = places[is_clear], deviation[is_clear]
    ranks = (len(_RING) * np.array([0.05, 0.4, 0.7])).astype(int)  # Other stars may take up part of the ring.
    batches = np.array_split(places, len(places) // _PEAKS_AT_ONCE + 1)
    low, sky, high = np.concatenate([np.sort(_around(grey, it, _RING))[:, ranks] for it in batches]).T
    is_plain = high - low < _PLAIN_SIGMAS * deviation + _PLAIN_SHARE * (grey[*places.T] - sky)
    return _Peaks(grey, places, sky, is_plain & (sky < _BRIGHTEST_SKY))


def find_stars(frame: Frame, sensor: Sensor) -> Array:
    """Return the (K, 2) places (y, x) of points of light on a plain, dark ground, the brightest first."""
    grey, places, sky, is_star = _find_peaks(frame, sensor, slice(None))
    kept = np.flatnonzero(is_star)
    kept = kept[np.argsort((sky - grey[*places.T])[kept])[:_MOST_STARS]]
    places, offsets = places[kept], np.indices((5, 5)).reshape(2, -1).T - 2
    light = _around(grey, places, offsets) - sky[kept, None]
    centres = np.zeros(places.shape)
    for _ in range(6):  # A centroid under a window that follows it, which keeps the sky's noise out.
        weights = np.maximum(light, 0) * np.exp(-np.square(offsets - centres[:, None]).sum(2) / 2)
        centres = weights @ offsets / (weights.sum(1, keepdims=True) + 1e-20)
    return 2 * (places + centres) + 0.5


def nearest(points_yx: Array, others_yx: Array) -> Array:
    """Return the step from each point to the nearest of the others."""
    steps = others_yx - points_yx[:, None]
    return steps[np.arange(len(steps)), np.square(steps).sum(2).argmin(1)]


def match_stars(stars: Array, others: Array, guess: SkyMotion) -> SkyMotion | None:
    """Return the motion that takes `stars` to `others`, if it lies near `guess` and many of them follow it."""
    if min(len(stars), len(others)) < LEAST_STARS:
        return None
    expected, terms = stars + guess.at(stars), guess.terms(stars)
    # The commonest step between any two stars starts the fit, which then spreads from where that step holds.
    steps = (others - expected[:, None]).reshape(-1, 2)
    votes = np.histogram2d(steps[:, 0], steps[:, 1], _REACH_PX, [(-_REACH_PX, _REACH_PX)] * 2)[0]
    best = np.unravel_index(cv2.GaussianBlur(votes, (3, 3), 0).argmax(), votes.shape)
    factors = guess.factors.copy()
    factors[0] += 2 * np.array(best) + 1 - _REACH_PX
    for turn, tolerance in enumerate(_TOLERANCES_PX):
        misses = nearest(stars + terms @ factors, others)
        distance = np.hypot(*misses.T)
        if (is_matched := distance < tolerance).sum() < LEAST_STARS:
            return None
        used = 6 if turn > 1 and is_matched.sum() >= _STARS_FOR_CURVES else 3
        weight = (is_matched / np.sqrt(1 + (2 * distance / tolerance) ** 2))[:, None]
        factors[:used] += np.linalg.lstsq(terms[:, :used] * weight, misses * weight)[0]
    is_shared = is_matched.sum() >= _LEAST_MATCHED_SHARE * min(len(stars), len(others))
    return SkyMotion(factors, guess.shape) if is_shared else None
