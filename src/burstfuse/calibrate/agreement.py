"""Whether one frame is spoilt, by damage, a flash or flickering light, and so differs from frames that agree."""

from collections.abc import Mapping
from functools import cache
from itertools import combinations

import numpy as np

from burstfuse.calibrate.exposure import Patches
from burstfuse.runtime.arrays import Array
from burstfuse.runtime.jit import kernel

PEERS = 4  # The frames that each one is compared with.
# Two frames differ in a patch when they are this many standard errors apart, and this share of the light.
_SIGMAS, _TOLERANCE = 3.5, 0.06
# Whatever moves makes every frame differ somewhere. An odd frame does so in this share of the picture at least, and
# this many times as much as is usual in the burst.
_LEAST_ODD_SHARE, _UNUSUAL = 0.03, 4.0


def odd_shares(
    patches: Mapping[int, Patches], exposures: Mapping[int, float], peers_of: Mapping[int, list[int]]
) -> dict[int, float]:
    """Return the frames that stand out, each with the share of the picture in which it does. It takes three frames."""

    @cache
    def compare(first: int, second: int) -> tuple[Array, Array]:
        """Return where two frames differ, and where they agree."""
        return _compare(patches[first], patches[second], np.float32(exposures[first] / exposures[second]))

    def share(index: int) -> float:
        peers = sorted(peers_of[index])
        differ, agree = np.sum([compare(*sorted((index, peer))) for peer in peers], 0)
        in_accord = np.any([compare(*pair)[1] for pair in combinations(peers, 2)], 0)
        return float(np.mean(in_accord & (differ >= 2) & (differ > agree)))

    shares = {index: share(index) for index in patches} if len(patches) > 2 else {}
    # The lower median, which of three frames is a sound one's.
    usual = sorted(shares.values())[(len(shares) - 1) // 2] if shares else 0
    return {index: own for index, own in shares.items() if own > max(_LEAST_ODD_SHARE, _UNUSUAL * usual)}


@kernel
def _compare(a: Patches, b: Patches, ratio: np.float32) -> tuple[Array, Array]:
    differ, agree = np.zeros(len(a.means), np.bool_), np.zeros(len(a.means), np.bool_)
    for patch in range(len(differ)):
        for colour in range(3):
            at = patch, colour
            if a.seen[at] and b.seen[at]:
                # Mostly the smaller slip, because garbage is rough enough to excuse itself.
                slips = a.slip[at], ratio**2 * b.slip[at]
                variance = a.noise[at] + ratio**2 * b.noise[at] + 2 * min(slips) + 0.2 * max(slips)
                room = _SIGMAS * np.sqrt(variance) + _TOLERANCE * max(a.means[at], ratio * b.means[at])
                differ[patch] |= abs(a.means[at] - ratio * b.means[at]) > room
                agree[patch] = not differ[patch]
    return differ, agree
