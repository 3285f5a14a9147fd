"""The folders to choose among. A page cannot learn a path from the browser's own dialog."""

import os
import re
from pathlib import Path
from typing import Any

import psutil

from burstfuse import InputError
from burstfuse.card.shots import is_shown
from burstfuse.formats.read.paths import MOSAIC_SUFFIXES, PICTURE_SUFFIXES, RAW_SUFFIXES, natural_key

_MOST_LISTED = 2000
_DRIVE = re.compile(r"(/run)?/media/.+|/(mnt|Volumes)/[^/]+|[A-Z]:\\")


def typed_folder(text: str) -> Path:
    if not text.strip() or "\0" in text:
        raise InputError("No folder is named; type its path, or browse to it.")
    return Path(os.path.abspath(os.path.expanduser(text)))  # noqa: PTH100, PTH111  (These never raise.)


def default_output() -> Path:
    """Not the card, which will be formatted."""
    pictures = Path.home() / "Pictures"
    return (pictures if pictures.is_dir() else Path.home()) / "burstfuse"


def places() -> list[dict[str, Any]]:
    """Return the cards and drives that are plugged in, and then the usual folders."""
    mounts = {it.mountpoint for it in psutil.disk_partitions(all=True)}
    drives = sorted(Path(it) for it in mounts if _DRIVE.fullmatch(it))
    home = Path.home()
    found = filter(os.path.isdir, dict.fromkeys([*drives, home, home / "Pictures", home / "Desktop", Path.cwd()]))
    return [
        {"name": "Home" if it == home else it.name or str(it), "path": it, "is_card": (it / "DCIM").is_dir()}
        for it in found
    ]


def listing(folder: Path) -> dict[str, Any]:
    try:
        with os.scandir(folder) as entries:
            shown = [Path(it) for it in entries if is_shown(it.name)]
    except OSError as error:
        raise InputError(f"{folder} cannot be listed ({error.strerror}); check the path.") from error
    frames = {it for it in shown if it.suffix.lower() in RAW_SUFFIXES | PICTURE_SUFFIXES | MOSAIC_SUFFIXES}
    folders = sorted(filter(os.path.isdir, shown), key=natural_key)
    return {
        "path": folder,
        "parent": None if folder.parent == folder else folder.parent,
        "folders": [{"name": it.name, "path": it} for it in folders[:_MOST_LISTED]],
        "unlisted": max(len(folders) - _MOST_LISTED, 0),
        "frames": len(frames.difference(folders)),
    }
