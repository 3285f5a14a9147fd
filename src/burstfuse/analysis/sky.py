"""A night sky that turns above still ground: each gets its own motion.

Patches cannot find the sky's, because most of them hold no star that stands out in a single frame.
"""

from typing import NamedTuple

import cv2
import numpy as np

from burstfuse.align.cells import interpolated_variance
from burstfuse.align.motion import NODE_PX, Motion
from burstfuse.align.patches import measure
from burstfuse.align.pyramid import build_pair
from burstfuse.align.register import Registration
from burstfuse.align.stars import LEAST_STARS, SkyMotion, find_stars, match_stars, may_show_stars, nearest
from burstfuse.calibrate.calibration import Calibration
from burstfuse.runtime.arrays import Array, Floats
from burstfuse.runtime.parallel import parallel_map

_FIXED_PX = 0.7  # A point that moves less through the whole burst is a hot pixel or a lamp.
_ALREADY_PX = 0.25  # Stars that the ordinary alignment follows this closely need no other.
# A node is ground where the sky's motion leaves this much more residual than another does, in units of noise.
_GROUND_EXCESS, _MOST_RESIDUAL = 0.25, 20.0
_UNSTEADY = 0.35  # Pauses and an uneven interval may account for this share of the stars' motion.
_LEAST_GROUND, _TRIPOD_EXCESS = 0.02, 1.05  # A share of the nodes, and a factor on their residual.
_GAP_NODES = 5  # A plain patch within the ground is ground too, if it is narrower than this.


class _Fit(NamedTuple):
    """One frame's sky and other flow, and at each node the residuals that they and a tripod leave."""

    sky: Floats
    scene: Floats
    of_sky: Floats
    of_scene: Floats
    of_tripod: Floats


def follow_sky(
    calibration: Calibration, reference: int, wanted: set[int], aligned: dict[int, Registration]
) -> dict[int, Registration]:
    """Return `aligned` with the stars' motion wherever they are. It is unchanged unless they have one of their own."""
    frames, sensors = calibration.frames, calibration.sensors
    if len(wanted) < 2 or not may_show_stars(frames[reference], sensors[reference]):
        return aligned
    stars, skies = _track(calibration, reference, sorted(wanted))
    still = Motion.still(frames[reference].shape)
    scenes = {index: aligned[index].motion if index in aligned else still for index in skies}
    misses = [np.quantile(np.hypot(*(sky.at(stars) - scenes[index].at(stars)).T), 0.8) for index, sky in skies.items()]
    if 2 * len(skies) < len(wanted) - 1 or max(misses) < _ALREADY_PX:
        return aligned
    if not _turns_steadily(stars, skies, reference):
        return aligned
    for index in wanted - {reference, *skies}:  # A frame between two others in which the stars were found.
        known = {**skies, reference: SkyMotion(np.zeros((6, 2)), frames[reference].shape)}
        if index - 1 in known and index + 1 in known:
            skies[index] = known[index - 1]._replace(factors=(known[index - 1].factors + known[index + 1].factors) / 2)
            scenes[index] = aligned[index].motion if index in aligned else still
    hull = cv2.convexHull((stars[:, ::-1] // NODE_PX).astype(np.int32))
    among_stars = cv2.erode(cv2.fillConvexPoly(np.zeros(still.flow_yx_px.shape[1:], np.uint8), hull, 1), None) > 0

    def fit(index: int) -> _Fit:
        ratio, scene = calibration.rough_ratio(index, reference), scenes[index].flow_yx_px
        level = build_pair(frames[reference], sensors[reference], frames[index], sensors[index], ratio).levels[0]
        sky = skies[index].refined(level, among_stars).refined(level, among_stars).at_nodes(among_stars.shape)
        flows = sky, scene, still.flow_yx_px
        found = [measure(level, flow) for flow in flows]
        is_seen = np.all([it.contrast > 0 for it in found], 0)
        of_sky, of_scene, of_tripod = (
            np.minimum(it.residual / _noise_left(flow), _MOST_RESIDUAL) * is_seen
            for it, flow in zip(found, flows, strict=True)
        )
        return _Fit(sky, scene, of_sky, of_scene, of_tripod)

    fits = dict(zip(skies, parallel_map(fit, list(skies), "Following the stars"), strict=True))
    is_ground = _ground(list(fits.values()), stars)
    on_tripod = np.mean([_is_tripod(it, is_ground) for it in fits.values()]) > 0.5
    if not (on_tripod and is_ground.mean() > _LEAST_GROUND):  # One motion serves, and is needed where patches failed.
        fits = {index: it for index, it in fits.items() if index not in aligned}
    return aligned | {index: _joined(it, is_ground) for index, it in fits.items()}


def _turns_steadily(stars: Array, skies: dict[int, SkyMotion], reference: int) -> bool:
    """Tell whether the points move, and about in step with the frames' numbers, as no shaken scene does."""
    steps, flows = np.subtract(list(skies), reference), np.array([sky.at(stars) for sky in skies.values()])
    steady = steps[:, None, None] * np.tensordot(steps, flows, 1) / (steps @ steps)
    return bool(abs(steady).max() > _FIXED_PX and np.linalg.norm(flows - steady) < _UNSTEADY * np.linalg.norm(flows))


def _is_tripod(fit: _Fit, is_ground: Array) -> bool:
    return bool(fit.of_tripod[is_ground].sum() <= _TRIPOD_EXCESS * fit.of_scene[is_ground].sum())


def _noise_left(flow_yx_px: Floats) -> Floats:
    """Return the share of two frames' noise that remains once one is interpolated, which would favour any motion."""
    return (1 + interpolated_variance(flow_yx_px / 2 % 1)) / 2


def _track(calibration: Calibration, reference: int, indices: list[int]) -> tuple[Array, dict[int, SkyMotion]]:
    """Return the reference's stars, and their motion into each frame that shows them. Each starts from the last."""
    frames, sensors, skies = calibration.frames, calibration.sensors, dict[int, SkyMotion]()
    stars = find_stars(frames[reference], sensors[reference])
    if len(stars) < LEAST_STARS:
        return stars, skies
    found = dict(zip(indices, parallel_map(lambda at: find_stars(frames[at], sensors[at]), indices), strict=True))
    if len(furthest := found[max(indices, key=lambda index: abs(index - reference))]):
        fixed = stars[np.hypot(*nearest(stars, furthest).T) < _FIXED_PX]
        if len(fixed):
            found = {index: it[np.hypot(*nearest(it, fixed).T) > _FIXED_PX] for index, it in found.items()}
    at = indices.index(reference)
    for run in (indices[at + 1 :], indices[:at][::-1]):
        last = SkyMotion(np.zeros((6, 2)), frames[reference].shape)
        for index in run:
            if sky := match_stars(found[reference], found[index], last):
                skies[index] = last = sky
    return found[reference], skies


def _ground(fits: list[_Fit], stars: Array) -> Array:
    """Return the nodes that the sky's motion does not suit, and the plain ones far nearer to them than to stars."""
    excess = np.mean([it.of_sky - np.minimum(it.of_scene, it.of_tripod) for it in fits], 0)
    is_ground = excess > _GROUND_EXCESS
    is_ground &= cv2.blur(is_ground.astype(np.float32), (3, 3)) > 0.3  # A lone node is chance, or an aircraft.
    is_ground = cv2.morphologyEx(is_ground.view(np.uint8), cv2.MORPH_CLOSE, np.ones((_GAP_NODES,) * 2, np.uint8)) > 0
    is_starless = np.ones(is_ground.shape, np.uint8)
    is_starless[*(stars // NODE_PX).astype(int).T] = 0
    to_ground, to_star = (
        cv2.distanceTransform(it, cv2.DIST_L2, 3) for it in ((~is_ground).view(np.uint8), is_starless)
    )
    return is_ground | (to_ground < (to_star - 1) / 2)


def _joined(fit: _Fit, is_ground: Array) -> Registration:
    """Flows are interpolated between nodes, so along the horizon the sky has a second flow that is all its own."""
    ground = fit.scene * np.float32(not _is_tripod(fit, is_ground))
    is_horizon = cv2.morphologyEx(is_ground.view(np.uint8), cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) > 0
    motion = Motion(flow_yx_px=np.where(is_ground, ground, fit.sky), subject_yx_px=fit.sky, subject_mask=is_horizon)
    return Registration(motion=motion)
