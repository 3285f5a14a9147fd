"""From what a user names to a burst: any camera's files, or a scene of the challenge."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from burstfuse.core.burst import Burst
from burstfuse.formats.challenge import challenge_frame, of_one_scene, read_scene
from burstfuse.formats.read.files import read_files
from burstfuse.formats.read.mosaic import Levels
from burstfuse.formats.read.paths import PathLike, expand_inputs

if TYPE_CHECKING:
    from burstfuse.calibrate.masters import Masters

Inputs = PathLike | Iterable[PathLike]


def frame_paths(inputs: Inputs) -> list[Path]:
    """Return the files that `read_burst` reads."""
    return of_one_scene(expand_inputs(inputs))


def read_burst(
    inputs: Inputs,
    *,
    cfa: str | None = None,
    black: Levels | None = None,
    white: Levels | None = None,
    exposures: Sequence[float] | None = None,
    wb: Sequence[float] | None = None,
    dark: Inputs | None = None,
    flat: Inputs | None = None,
) -> Burst:
    """Read camera RAW files, developed pictures, a challenge scene, or bare TIFF or PNG mosaics.

    Args:
        inputs: Files, a folder or a glob.
        cfa, black, white: Describe bare mosaics; see `burst_from_arrays`.
        exposures: Relative exposures, one per frame, in place of the metadata's.
        wb: Red and blue gains, in place of the camera's.
        dark, flat: Calibration frames, named as `inputs` are. The burst comes back corrected with them.

    Raises:
        InputError: A file cannot be read, or the frames do not belong together.
    """
    paths = frame_paths(inputs)
    read = read_scene if all(map(challenge_frame, paths)) else read_files
    burst = read(paths, cfa=cfa, black=black, white=white, exposures=exposures, wb=wb)
    if cfa and white is None:  # Darks would be given another guess.
        white = burst.frames[0].white_dn
    masters = read_masters(dark, flat, cfa=cfa, black=black, white=white)
    return masters.applied(burst) if masters else burst


def read_masters(
    dark: Inputs | None,
    flat: Inputs | None,
    *,
    cfa: str | None = None,
    black: Levels | None = None,
    white: Levels | None = None,
) -> Masters | None:
    """Read and average calibration frames, if there are any. The keywords are `read_burst`'s."""
    if dark is None and flat is None:
        return None
    from burstfuse.calibrate.masters import Masters  # It needs the compiler, which loads while RAW files are decoded.

    darks, flats = (None if it is None else read_burst(it, cfa=cfa, black=black, white=white) for it in (dark, flat))
    return Masters(darks, flats)
