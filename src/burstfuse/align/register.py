"""Align one pair of frames: search, refine from coarse to fine, and test the fit."""

from dataclasses import dataclass

import numpy as np

from burstfuse.align.blur import relative_blur
from burstfuse.align.camera import CameraMotion
from burstfuse.align.lights import follow_lights
from burstfuse.align.motion import Motion, enlarge_nodes
from burstfuse.align.parallax import local_step
from burstfuse.align.patches import MATCHES_BELOW, Evidence, after_step, measure
from burstfuse.align.pyramid import Level, Pair
from burstfuse.align.search import search_rigid
from burstfuse.align.subjects import follow_subjects
from burstfuse.runtime.arrays import Floats

# Found on simulated bursts. Of the patches with more than this contrast, these shares must match: in one scene, and on
# a tripod.
_STRUCTURED, _LEAST_AGREEMENT, _STILL_AGREEMENT = 6.0, 0.3, 0.5
# On a tripod, the mean motion and the mean residual stay below these.
_STILL_PX, _STILL_RESIDUAL = 0.05, 1.5


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Registration:
    """How one frame lies against another.

    Attributes:
        blur_px2: The frame's blur beyond the reference's, as a variance per axis.
    """

    motion: Motion
    blur_px2: float = 0.0


def register(pair: Pair, shape: tuple[int, int]) -> Registration | None:
    """Return how the moving frame lies against the fixed one, or None where they do not show the same scene."""
    coarsest, finest = pair.levels[-1], pair.levels[0]
    if still := _as_still(pair, shape):
        return _with_subjects(pair, np.zeros((2, *finest.nodes), np.float32), still)
    camera = CameraMotion.from_rigid(shape, *search_rigid(coarsest))
    local = np.zeros((2, *coarsest.nodes), np.float32)
    agreements = []
    for level in reversed(pair.levels):
        if level is not coarsest:
            local = enlarge_nodes(local, level.nodes)
        prior = camera.as_prior()
        # The coarsest level starts with the camera alone, and the finest is the dearest.
        rigid_steps = 4 if level is coarsest else 0
        for iteration in range(rigid_steps + (2 if level is finest else 3)):
            before = camera.flow(level)
            evidence = measure(level, before + local)
            camera = camera.updated(prior, level, evidence.normal)
            if iteration >= rigid_steps:
                after_step(evidence.normal, camera.flow(level) - before)
                local += local_step(level, evidence.normal)
        agreements.append(_agreement(evidence, unknown=-1.0))
    if 0 <= max(agreements[-3:]) < _LEAST_AGREEMENT:
        return None
    return _with_subjects(pair, _without_invented_motion(camera, local, finest), evidence)


def _with_subjects(pair: Pair, flow_yx_px: Floats, evidence: Evidence) -> Registration:
    motion = follow_lights(pair, follow_subjects(pair, flow_yx_px, evidence), evidence)
    return Registration(motion=motion, blur_px2=relative_blur(pair.levels[0], flow_yx_px, evidence))


def _as_still(pair: Pair, shape: tuple[int, int]) -> Evidence | None:
    """Return the finest level's evidence if no level speaks against a tripod.

    A search would settle anywhere along stripes or on a blank wall, since every motion fits those. A blank sky
    agrees with a tripod too, so most of what structure there is must also match.
    """
    at_rest = CameraMotion.from_rigid(shape, 0, 0, 0)
    for level in reversed(pair.levels):
        evidence = measure(level, at_rest.flow(level))
        if (
            np.minimum(evidence.residual, 4).mean() > _STILL_RESIDUAL
            or _agreement(evidence, unknown=1.0, least_share=0) < _STILL_AGREEMENT
            or at_rest.updated(at_rest, level, evidence.normal).is_significant
            or np.hypot(*local_step(level, evidence.normal)).mean() > _STILL_PX * level.scale
        ):
            return None
    return evidence


def _agreement(evidence: Evidence, *, unknown: float, least_share: float = 0.01) -> float:
    """Return the share of clearly structured patches that match, or `unknown` where too few are to tell."""
    structured = evidence.contrast > _STRUCTURED
    if structured.sum() < max(6, int(least_share * structured.size)):
        return unknown
    return float(np.mean(evidence.mismatch[structured] < MATCHES_BELOW))


def _without_invented_motion(camera: CameraMotion, local: Floats, level: Level) -> Floats:
    flow = camera.flow(level) + local
    if not camera.is_significant or np.median(np.hypot(*flow)) < _STILL_PX:
        flow = local if not camera.is_significant else flow
        return np.where(np.hypot(*flow) < 2 * _STILL_PX, np.float32(0), flow)
    return flow
