"""A night sky that turns above still ground: each gets its own motion.

Patches cannot find the sky's, because most of them hold no star that stands out in a single frame.
"""

from typing import NamedTuple

import cv2
import numpy as np

from burstfuse.align.blur import relative_blur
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


class _Fit(NamedTuple):
    """One frame's sky and other flow, and at each node the residuals that they and a tripod leave."""

    sky: Floats
    scene: Floats
    of_sky: Floats
    of_scene: Floats
    of_tripod: Floats
    blur_px2: float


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
        found = [measure(level, flow) for flow in (sky, scene, still.flow_yx_px)]
        is_seen = np.all([it.contrast > 0 for it in found], 0)
        of_sky, of_scene, of_tripod = (np.minimum(it.residual, _MOST_RESIDUAL) * is_seen for it in found)
        return _Fit(sky, scene, of_sky, of_scene, of_tripod, relative_blur(level, sky, found[0]))

    fits = dict(zip(skies, parallel_map(fit, list(skies), "Following the stars"), strict=True))
    is_ground = _ground(list(fits.values()), stars)
    return aligned | {index: _joined(it, is_ground) for index, it in fits.items()}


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
    is_starless = np.ones(is_ground.shape, np.uint8)
    is_starless[*(stars // NODE_PX).astype(int).T] = 0
    to_ground, to_star = (
        cv2.distanceTransform(it, cv2.DIST_L2, 3) for it in ((~is_ground).view(np.uint8), is_starless)
    )
    return is_ground | (2 * to_ground < to_star - 1)


def _joined(fit: _Fit, is_ground: Array) -> Registration:
    """Flows are interpolated between nodes, so along the horizon the sky has a second flow that is all its own."""
    is_tripod = fit.of_tripod[is_ground].sum() <= 1.05 * fit.of_scene[is_ground].sum()
    ground = fit.scene * np.float32(not is_tripod)
    is_horizon = cv2.morphologyEx(is_ground.view(np.uint8), cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) > 0
    motion = Motion(flow_yx_px=np.where(is_ground, ground, fit.sky), subject_yx_px=fit.sky, subject_mask=is_horizon)
    return Registration(motion=motion, blur_px2=fit.blur_px2)
