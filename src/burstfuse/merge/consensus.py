"""What most frames show, for when the reference itself has passers-by."""

import numpy as np

from burstfuse.align.cells import COVERED, FADE_TO, PEAK
from burstfuse.align.source import Source
from burstfuse.align.view import View, view_frame
from burstfuse.runtime.arrays import Floats

_MOST_VOTERS = 15


def consensus(reference: Source, view: View) -> Floats:
    """Return the reference's cells with the median colours of the frames that cover them and are not clipped."""
    in_time = reference.peers
    picks = np.unique(np.linspace(0, len(in_time) - 1, min(len(in_time), _MOST_VOTERS - 1)).round().astype(int))
    others = (view_frame(in_time[at], in_time[at].motion.flow_yx_px, view.box).cells for at in picks)
    cells = np.stack([view.cells, *others])
    votes = (cells[:, COVERED] > 0) & (cells[:, PEAK] < FADE_TO)
    ordered, count = np.sort(np.where(votes[:, None], cells[:, :PEAK], np.inf), 0), votes.sum(0)
    lower, upper = (np.take_along_axis(ordered, at[None, None], 0)[0] for at in ((count - 1) // 2, count // 2))
    # Two frames cannot outvote each other. The mean of the middle two of more would be a ghost if they differ.
    median = np.where(abs(lower - cells[0, :PEAK]).sum(0) < abs(upper - cells[0, :PEAK]).sum(0), lower, upper)
    agreed, is_decided = view.cells.copy(), count > 2
    agreed[:PEAK, is_decided], agreed[PEAK, is_decided] = median[:, is_decided], 0
    return agreed
