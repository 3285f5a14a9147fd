"""Which scenes in the challenge's layout are held out, and which are trained on."""

import re
from pathlib import Path

from burstfuse.challenge.layout import Scene, find_pairs
from burstfuse.errors import InputError
from burstfuse.runtime.naming import named

_RUN = r"\s*(\d+)\s*(?:-\s*(\d+)\s*)?"


def names_a_folder(validation: int | str) -> bool:
    """Tell a folder from a count and from scenes' numbers.

    >>> names_a_folder("3, 280-299"), names_a_folder("2025-val")
    (False, True)
    """
    return isinstance(validation, str) and not re.fullmatch(f"{_RUN}(,{_RUN})*", validation)


def fitting_count(folder: Path, usual: int) -> int:
    """Return the `usual` number of held-out scenes or, if that is over half of the folder, a fifth of them."""
    count = len(find_pairs(folder))
    return usual if 2 * usual <= count else max(count // 5, 1)


def split_scenes(folder: Path, validation: int | str) -> tuple[tuple[Scene, ...], tuple[Scene, ...]]:
    """Return the held-out scenes and the others.

    Args:
        validation: So many of the first scenes; their numbers, as in ``"3,280-299"``; or another folder.
    """
    scenes = find_pairs(folder)
    if isinstance(validation, int):
        held = scenes[:validation]
    elif names_a_folder(validation):
        held = find_pairs(Path(validation))
    else:
        held = _numbered(scenes, validation)
    if not (others := tuple(scene for scene in scenes if scene not in held)):
        raise InputError(
            f"{folder} has no scene left to train on once {len(held)} are held out; "
            f"add scenes, or hold out fewer with {named('validation')}."
        )
    return held, others


def _numbered(scenes: tuple[Scene, ...], runs: str) -> tuple[Scene, ...]:
    numbers = [int(scene.name.rpartition("-")[2]) for scene in scenes]
    spans = [sorted((int(first), int(last or first))) for first, last in re.findall(_RUN, runs)]
    if missing := [end for span in spans for end in span if end not in numbers]:
        folder = scenes[0].frames[0].parent
        raise InputError(f"{folder} has no scene {missing[0]} to hold out; correct {named('validation', runs)}.")
    pairs = zip(scenes, numbers, strict=True)
    return tuple(scene for scene, number in pairs if any(first <= number <= last for first, last in spans))
