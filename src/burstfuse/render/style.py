"""The looks of a finished picture."""

from typing import NamedTuple

from burstfuse.options import Finish, StyleName

# What one unit of `Finish.contrast` multiplies the curve's power by.
_CONTRAST_STEP = 1.3


class Style(NamedTuple):
    """A look, with the user's controls worked in.

    Attributes:
        contrast: The curve's power in the mid-tones.
        clarity: The share that is added to the contrast within textured areas.
        saturation: The factor on each colour's distance from grey.
        shown_stops: The span of lighting that is left as it is.
        tone, sharpen, grain: As in `Finish`.
        is_flat: No black or white point is set, exposure starts from the reference's, and each colour has the curve
            applied to it alone.
    """

    contrast: float
    clarity: float
    saturation: float
    shown_stops: float = 4.0
    tone: float = 1.0
    sharpen: float = 1.0
    grain: float = 1.0
    is_flat: bool = False


_STYLES: dict[StyleName, Style] = {
    "natural": Style(contrast=1.22, clarity=0.3, saturation=1.02),
    "vivid": Style(contrast=1.36, clarity=0.55, saturation=1.25),
    "soft": Style(contrast=1.08, clarity=0.08, saturation=0.96, sharpen=0.6),
    "flat": Style(contrast=1.0, clarity=0.0, saturation=1.0, shown_stops=4.5, sharpen=0.0, grain=0.0, is_flat=True),
}


def style_of(finish: Finish) -> Style:
    style = _STYLES[finish.style]
    return style._replace(
        contrast=style.contrast * _CONTRAST_STEP ** (finish.contrast - 1),
        clarity=style.clarity * finish.tone,
        saturation=style.saturation * finish.saturation,
        tone=finish.tone,
        sharpen=style.sharpen if finish.sharpen is None else finish.sharpen,
        grain=style.grain if finish.grain is None else finish.grain,
    )
