"""From what the user typed to an ordered list of files."""

import glob
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from burstfuse.core.burst import MAX_FRAMES
from burstfuse.errors import InputError
from burstfuse.formats.read.refusals import closed_compression
from burstfuse.formats.read.tags import read_tags

PathLike = str | os.PathLike[str]

MOSAIC_SUFFIXES = frozenset({".tif", ".tiff", ".png"})
RAW_SUFFIXES = frozenset(
    {".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dcr", ".dng", ".erf", ".fff", ".gpr", ".iiq", ".kdc", ".mef", ".mos"}
    | {".mrw", ".nef", ".nrw", ".orf", ".ori", ".pef", ".raf", ".raw", ".rw2", ".rwl", ".sr2", ".srf", ".srw"}
)
PICTURE_SUFFIXES = frozenset({".jpg", ".jpeg", ".webp", ".avif", ".heic", ".heif", ".hif"})
_WRITTEN_SUFFIXES = (".dng", ".tif", ".tiff", ".png", ".jpg", ".jpeg")


def natural_key(path: Path) -> list[str | int]:
    """Sort ``IMG_9`` before ``IMG_10``."""
    parts = re.split(r"([0-9]+)", str(path).casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def expand_inputs(inputs: PathLike | Iterable[PathLike]) -> list[Path]:
    """Return the files that `inputs` name: in the order given, and in natural order within a folder or glob."""
    items = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
    paths = [path for item in items for path in _expand(Path(item))]
    seen = set()
    for path in paths:
        if (real := os.path.realpath(path)) in seen:  # Unlike `resolve`, this accepts a loop of links.
            raise InputError(f"{path} is given twice; name each frame once.")
        seen.add(real)
    return paths


def without_copies(paths: list[Path]) -> list[Path]:
    """Of a camera file and the DNG of its name, keep the camera's, unless only the converted copy can be decoded."""
    copies = {path.with_suffix(""): path for path in paths if path.suffix.lower() == ".dng"}
    pairs = [
        (path, copy)
        for path in paths
        if (copy := copies.get(path.with_suffix(""), path)).suffix.lower() != path.suffix.lower()
    ]
    spare = {original if closed_compression(read_tags(original)) else copy for original, copy in pairs}
    return [path for path in paths if path not in spare]


def one_of_each_name(pictures: list[Path]) -> list[Path]:
    """Of a picture that was saved in several formats, keep the JPEG."""
    ranked = sorted(pictures, key=lambda path: (path.suffix.lower() in (".jpg", ".jpeg"), path))
    return list({path.with_suffix(""): path for path in ranked}.values())


def _without_results(paths: list[Path]) -> list[Path]:
    """Leave out earlier merges that were saved beside their frames."""
    if len(paths) > 2 * MAX_FRAMES:  # About to be refused, which should not wait for every file to be opened.
        return paths
    return [it for it in paths if it.suffix.lower() not in _WRITTEN_SUFFIXES or not read_tags(it).is_merge_result]


def _expand(item: Path) -> list[Path]:
    try:
        if item.is_dir():
            found = list(item.iterdir())
        elif item.exists():
            return [item]
        elif set("*?[") & set(str(item)):
            # The folder may itself have brackets in its name.
            found = list(item.parent.glob(item.name)) or list(map(Path, glob.glob(str(item))))  # noqa: PTH207
        elif item.is_symlink():
            raise InputError(f"{item} is a link that leads to no file; name the file itself.")
        else:
            with suppress(FileNotFoundError):
                item.stat()  # Raises the reason why it cannot be seen, such as a folder's permissions.
            raise InputError(f"{item} does not exist; check the path.")
        files = [path for path in found if not path.name.startswith(".") and not path.is_dir()]
    except OSError as error:
        raise InputError(f"{item} cannot be opened ({error.strerror}); check the path and its permissions.") from error
    # RAW files win, so that exports and sidecars beside them are passed over.
    for suffixes in (RAW_SUFFIXES, MOSAIC_SUFFIXES):
        frames = [path for path in files if path.suffix.lower() in suffixes]
        if frames := _without_results(frames):
            return sorted(without_copies(frames), key=natural_key)
    pictures = _without_results(one_of_each_name([path for path in files if path.suffix.lower() in PICTURE_SUFFIXES]))
    merges = [path for path in files if path.suffix.lower() == ".dng"]
    # Earlier merges are taken if there is nothing else to merge: at most an editor's export of each.
    if frames := pictures if len(pictures) > len(merges) else merges:
        return sorted(frames, key=natural_key)
    raise InputError(f"{item} has no RAW files or pictures to merge; check the path.")
