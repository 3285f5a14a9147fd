"""From what a user names to a burst: any camera's files, or a scene of the challenge."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from burstfuse.core.burst import Burst
from burstfuse.formats.challenge import challenge_frame, of_one_scene, read_scene
from burstfuse.formats.read.files import read_files
from burstfuse.formats.read.mosaic import Levels
from burstfuse.formats.read.paths import PathLike, expand_inputs


def frame_paths(inputs: PathLike | Iterable[PathLike]) -> list[Path]:
    """Return the files that `read_burst` reads."""
    return of_one_scene(expand_inputs(inputs))


def read_burst(
    inputs: PathLike | Iterable[PathLike],
    *,
    cfa: str | None = None,
    black: Levels | None = None,
    white: Levels | None = None,
    exposures: Sequence[float] | None = None,
    wb: Sequence[float] | None = None,
) -> Burst:
    """Read camera RAW files, a challenge scene, or bare TIFF or PNG mosaics.

    Args:
        inputs: Files, a folder or a glob.
        cfa, black, white: Describe bare mosaics; see `burst_from_arrays`.
        exposures: Relative exposures, one per frame, in place of the metadata's.
        wb: Red and blue gains, in place of the camera's.

    Raises:
        InputError: A file cannot be read, or the frames do not belong together.
    """
    paths = frame_paths(inputs)
    read = read_scene if all(map(challenge_frame, paths)) else read_files
    return read(paths, cfa=cfa, black=black, white=white, exposures=exposures, wb=wb)
