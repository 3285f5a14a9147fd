"""The frames of a card, with what their headers say."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

from burstfuse.core.tags import Code
from burstfuse.errors import InputError
from burstfuse.formats.read.camera_raw import stated_exposure
from burstfuse.formats.read.libraw import opened
from burstfuse.formats.read.paths import PICTURE_SUFFIXES, RAW_SUFFIXES, natural_key, one_of_each_name, without_copies
from burstfuse.formats.read.tags import FileTags, read_tags
from burstfuse.runtime.parallel import parallel_map
from burstfuse.runtime.progress import stop_if_cancelled

MAX_FILES = 100_000
# Cameras count to 9999, and start again. Numbers within this reach of both ends show that one has.
_NUMBERED, _NUMBERS, _WRAP_REACH = re.compile(r"(.*[^0-9]|)([0-9]{4})"), 10_000, 100


@dataclass(frozen=True, slots=True, kw_only=True)
class Shot:
    """One file. What its header lacks is None.

    Attributes:
        camera: Whatever must be equal within a burst.
        frames: How many raw frames the file holds.
        problem: Why the file cannot be used.
    """

    path: Path
    camera: tuple[object, ...] = ()
    time: datetime | None = None
    seconds: float = 0.0
    iso: float = 0.0
    exposure: float | None = None
    bias_ev: float | None = None
    frames: int = 1
    problem: str | None = None

    @property
    def is_picture(self) -> bool:
        return self.path.suffix.lower() in PICTURE_SUFFIXES

    @property
    def stands_alone(self) -> bool:
        return bool(self.problem) or self.frames > 1


def find_shots(card: Path) -> list[Shot]:
    """Return the RAW files in and below `card` and the pictures that have none, less hidden ones and merges."""
    if not card.is_dir():
        raise InputError(f"{card} is not a folder; name the card, or a folder on it.")

    def unreadable(error: OSError) -> None:
        raise InputError(f"{error.filename} cannot be listed ({error.strerror}); check its permissions.")

    paths: list[Path] = []
    for folder, folders, names in os.walk(card, onerror=unreadable):
        stop_if_cancelled()
        folders[:] = filter(is_shown, folders)
        files = [Path(folder, name) for name in names if is_shown(name)]
        paths += without_copies([path for path in files if path.suffix.lower() in RAW_SUFFIXES])
        paths += one_of_each_name([path for path in files if path.suffix.lower() in PICTURE_SUFFIXES])
        if len(paths) > MAX_FILES:
            raise InputError(f"{card} holds more than {MAX_FILES:,} frames; name one of its folders.")
    return _without_twins([shot for shot in parallel_map(read_shot, _in_order_taken(paths), "Reading headers") if shot])


def _without_twins(shots: list[Shot]) -> list[Shot]:
    """Leave out each picture that has a RAW file's name or second, or that no camera has taken."""

    def marks(shot: Shot) -> set[Path | datetime | None]:
        return {shot.path.with_suffix(""), shot.time and shot.time.replace(microsecond=0)} - {None}

    of_raws = {mark for shot in shots if not shot.is_picture for mark in marks(shot)}
    return [it for it in shots if not it.is_picture or ((it.time or it.exposure) and not marks(it) & of_raws)]


def _in_order_taken(paths: list[Path]) -> list[Path]:
    """Sort by name, but with IMG_0001 after IMG_9999. A clock that keeps whole seconds cannot tell that."""
    ordered = sorted(paths, key=natural_key)
    series: dict[tuple[Path, str, str], dict[int, int]] = {}
    for place, path in enumerate(ordered):
        if match := _NUMBERED.fullmatch(path.stem):
            series.setdefault((path.parent, match[1], path.suffix), {})[place] = int(match[2])
    for numbered in series.values():
        places, numbers = list(numbered), list(numbered.values())
        gaps = [(number - numbers[index - 1]) % _NUMBERS for index, number in enumerate(numbers)]
        if gaps[0] <= _WRAP_REACH:
            first, files = gaps.index(max(gaps)), [ordered[place] for place in places]
            for place, path in zip(places, files[first:] + files[:first], strict=True):
                ordered[place] = path
    return ordered


def is_shown(name: str) -> bool:
    return not name.startswith((".", "$", "@")) and name not in ("System Volume Information", "lost+found")


def read_shot(path: Path) -> Shot | None:
    """Return what a file's header says, or None for an earlier merge."""
    if not path.is_file():
        return Shot(path=path, problem=f"{path} is not a readable file; check the path and its permissions.")
    tags = read_tags(path)
    first, photo = tags.first, tags.photo
    if tags.is_merge_result:
        return None
    if not photo and not tags.raw and path.suffix.lower() not in PICTURE_SUFFIXES:
        return _ask_libraw(path, tags)
    time = None
    with suppress(ValueError):
        time = datetime.strptime(photo.text(Code.DateTimeOriginal) or first.text(Code.DateTime), "%Y:%m:%d %H:%M:%S")
        time += timedelta(seconds=float("0." + photo.text(Code.SubSecTimeOriginal)))
    seconds, size = photo.number(Code.ExposureTime), map(tags.raw.number, (Code.ImageWidth, Code.ImageLength))
    return Shot(
        path=path,
        camera=(
            path.suffix.lower(),
            first.text(Code.Make),
            first.text(Code.Model),
            *size,
            photo.text(Code.BodySerialNumber),
        ),
        time=time,
        seconds=seconds,
        iso=photo.number(Code.ISO),
        exposure=stated_exposure(seconds, photo.number(Code.ISO), photo.number(Code.FNumber)),
        frames=tags.frame_count,
        bias_ev=photo.number(Code.ExposureBias) if Code.ExposureBias in photo else None,
    )


def _ask_libraw(path: Path, tags: FileTags) -> Shot:
    """For a file without EXIF. This decodes it, which is slow."""
    try:
        with opened(path, tags) as raw:
            other = raw.other
            return Shot(
                path=path,
                camera=(path.suffix.lower(), raw.sizes.width, raw.sizes.height),
                time=other.timestamp if other.timestamp.year > 1980 else None,
                seconds=other.shutter_speed,
                iso=other.iso_speed,
                exposure=stated_exposure(other.shutter_speed, other.iso_speed, other.aperture),
            )
    except InputError as error:
        return Shot(path=path, problem=str(error))
