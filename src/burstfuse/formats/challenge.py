"""The challenge's file names, and what they tell of frames that have no metadata."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from burstfuse.core.burst import Burst
from burstfuse.errors import InputError
from burstfuse.formats.read.files import read_files

SCENE_CFA = "GRBG"


def challenge_frame(path: Path) -> tuple[str, int] | None:
    """Return the scene and frame number of a file named as in the challenge.

    >>> challenge_frame(Path("val/Scene-012-in-3.tif"))
    ('Scene-012', 3)
    """
    match = _match(path.name, r"in-(\d+)")
    return (match[1], int(match[2])) if match else None


def scene_of(file_name: str, role: str) -> str | None:
    """Return the scene of a ``"gt"`` or ``"out"`` file."""
    match = _match(file_name, role)
    return match and match[1]


def _match(file_name: str, role: str) -> re.Match[str] | None:
    return re.fullmatch(rf"(Scene-\d+)-{role}\.tiff?", file_name, re.IGNORECASE)


def of_one_scene(paths: list[Path]) -> list[Path]:
    """Leave out the ground truth and result that a folder or glob holds beside a scene's frames."""
    scenes = sorted({frame[0] for frame in map(challenge_frame, paths) if frame})
    if len(scenes) > 1:
        folder = paths[0].parent
        raise InputError(f"{folder} holds {len(scenes)} scenes; name one, as in '{folder / scenes[0]}-in-*.tif'.")
    return [path for path in paths if not (scenes and scene_of(path.name, "(gt|out)"))]


def read_scene(paths: Sequence[Path], *, cfa: str | None = None, **described: Any) -> Burst:
    """Read a scene's frames, of which number 0 is the reference. The keywords are `read_files`'s."""
    burst = read_files(paths, cfa=cfa or SCENE_CFA, fills_type=True, **described)
    numbers = [frame[1] for frame in map(challenge_frame, paths) if frame]
    return replace(burst, reference=numbers.index(0) if 0 in numbers else None)
