"""Which groups of a card are merged, and what their results are called."""

import os
import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path

from burstfuse.card.grouping import Group
from burstfuse.errors import InputError

_LONGEST_NAME_BYTES = 251  # Most file systems allow 255, and editors add ".xmp".


def worth_merging(groups: Iterable[Group]) -> list[Group]:
    """A lone picture is finished already."""
    return [it for it in groups if len(it) > 1 or not it[0].is_picture]


def frame_count(group: Group) -> int:
    return sum(shot.frames for shot in group)


def result_name(group: Group, suffix: str, copy: int = 1) -> str:
    """Name a result by its first frame, that frame's time and the number of frames.

    Another card, on which the camera has used the same names again, is therefore never taken for done. A stem that
    would make the name too long for a file system is cut, and a checksum keeps such names apart.
    """
    stem, time = group[0].path.stem, f"_{group[0].time:%Y%m%d-%H%M%S}" if group[0].time else ""
    ending = f"{time}{f'_{copy}' * (copy > 1)}_x{frame_count(group)}.{suffix}"
    if len(os.fsencode(stem + ending)) > _LONGEST_NAME_BYTES:
        ending = f"~{zlib.crc32(os.fsencode(stem)):08x}{ending}"
    while len(os.fsencode(stem + ending)) > _LONGEST_NAME_BYTES:
        stem = stem[:-1]
    return stem + ending


def result_paths(groups: Sequence[Group], card: Path, folder: Path, suffix: str) -> list[Path]:
    """Return each result's place in `folder`, which mirrors the card's folders."""
    taken: dict[Path, Group] = {}
    for group in groups:
        path = folder / group[0].path.parent.relative_to(card) / result_name(group, suffix)
        if (other := taken.setdefault(path, group)) is not group:
            raise InputError(f"{group[0].path} and {other[0].path} would give results of one name; rename one.")
    return list(taken)
