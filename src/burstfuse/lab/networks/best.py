"""The second pass's network: the default's blocks, wider and on two levels, since it corrects only fine detail."""

from collections.abc import Sequence

from burstfuse.lab.networks.default import Restorer
from burstfuse.refine.features import CHANNELS, GROUP_CHANNELS, GROUPS


class Refiner(Restorer):
    """Maps (B, CHANNELS, h, w) features of the residuals to corrections at one and two times the size."""

    def __init__(self, widths: Sequence[int], encoder: Sequence[int], decoder: Sequence[int]) -> None:
        super().__init__(widths, encoder, decoder, inputs=CHANNELS, outputs=GROUPS * GROUP_CHANNELS, head_side=1)
