"""The RAW files of a card, with what their headers say."""

import os
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

from burstfuse.errors import InputError
from burstfuse.parallel import parallel_map
from burstfuse.read.camera_raw import stated_exposure
from burstfuse.read.libraw import opened
from burstfuse.read.paths import RAW_SUFFIXES, natural_key
from burstfuse.read.tags import FileTags, read_tags
from burstfuse.tiff import Code

MAX_FILES = 100_000


@dataclass(frozen=True, slots=True, kw_only=True)
class Shot:
    """One file. What its header lacks is None.

    Attributes:
        camera: Whatever must be equal within a burst.
        problem: Why the file cannot be used.
    """

    path: Path
    camera: tuple[object, ...] = ()
    time: datetime | None = None
    seconds: float = 0.0
    exposure: float | None = None
    bias_ev: float | None = None
    problem: str | None = None


def find_shots(card: Path) -> list[Shot]:
    """Return the RAW files in and below `card`, without hidden ones and earlier merges."""
    if not card.is_dir():
        raise InputError(f"{card} is not a folder; name the card, or a folder on it.")

    def unreadable(error: OSError) -> None:
        raise InputError(f"{error.filename} cannot be listed ({error.strerror}); check its permissions.")

    paths: list[Path] = []
    for folder, folders, names in os.walk(card, onerror=unreadable):
        folders[:] = filter(_is_shown, folders)
        raws = [Path(folder, name) for name in names if _is_shown(name) and Path(name).suffix.lower() in RAW_SUFFIXES]
        # A DNG beside a camera file of its name is a converted copy.
        originals = {path.stem for path in raws if path.suffix.lower() != ".dng"}
        paths += [path for path in raws if path.suffix.lower() != ".dng" or path.stem not in originals]
        if len(paths) > MAX_FILES:
            raise InputError(f"{card} holds more than {MAX_FILES:,} RAW files; name one of its folders.")
    shots = [shot for shot in parallel_map(_read_shot, sorted(paths, key=natural_key), "Reading headers") if shot]
    if not shots:
        raise InputError(f"{card} holds no RAW files; check the path.")
    return shots


def _is_shown(name: str) -> bool:
    return not name.startswith((".", "$", "@")) and name not in ("System Volume Information", "lost+found")


def _read_shot(path: Path) -> Shot | None:
    if not path.is_file():
        return Shot(path=path, problem=f"{path} is not a readable file; check the path and its permissions.")
    tags = read_tags(path)
    first, photo = tags.first, tags.photo
    if tags.is_merge_result:
        return None
    if not photo and not tags.raw:
        return _ask_libraw(path, tags)
    time = None
    with suppress(ValueError):
        time = datetime.strptime(photo.text(Code.DateTimeOriginal) or first.text(Code.DateTime), "%Y:%m:%d %H:%M:%S")
        time += timedelta(seconds=float("0." + photo.text(Code.SubSecTimeOriginal)))
    seconds, size = photo.number(Code.ExposureTime), map(tags.raw.number, (Code.ImageWidth, Code.ImageLength))
    return Shot(
        path=path,
        # The last is the body's serial number.
        camera=(path.suffix.lower(), first.text(Code.Make), first.text(Code.Model), *size, photo.text(42033)),
        time=time,
        seconds=seconds,
        exposure=stated_exposure(seconds, photo.number(Code.ISO), photo.number(Code.FNumber)),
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
                exposure=stated_exposure(other.shutter_speed, other.iso_speed, other.aperture),
            )
    except InputError as error:
        return Shot(path=path, problem=str(error))
