"""Where a result may be written, and how it gets there whole."""

import os
import secrets
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, get_args

from burstfuse.errors import OutputError
from burstfuse.options import Format
from burstfuse.runtime.naming import named

_KINDS = {".dng": "dng", ".exr": "exr", ".tif": "tif", ".tiff": "tif", ".jpg": "jpg", ".jpeg": "jpg", ".png": "png"}


def check_target(path: Path, inputs: Iterable[Path], *, force: bool) -> str:
    """Return the image format that `path` asks for, or say why no image may be written there."""
    kind = _KINDS.get(path.suffix.lower())
    if kind is None:
        raise OutputError(f"{path} has no known format; end its name in .dng, .exr, .tif, .jpg or .png.")
    check_writable(path, inputs, force=force)
    return kind


def format_called(name: str) -> str:
    """Return the image format that a suffix stands for, with or without its dot."""
    if (kind := _KINDS.get("." + name.lower().removeprefix("."))) is None:
        raise OutputError(f"{named('format', name)} is not known; choose one of {', '.join(get_args(Format))}.")
    return kind


def check_writable(path: Path, inputs: Iterable[Path] = (), *, force: bool) -> None:
    """Say, before any long work, why no file may be written at `path`."""
    with explained(path):
        if path.is_dir():
            raise OutputError(f"{path} is a folder; name a file to write.")
        if path.exists() and any(source.exists() and path.samefile(source) for source in inputs):
            raise OutputError(f"{path} is one of the inputs; choose an output that the inputs do not include.")
        _check_free(path, force=force)
        if not path.parent.is_dir():
            raise OutputError(f"{path} cannot be written, because its folder does not exist; create {path.parent}.")
        if not os.access(path.parent, os.W_OK):
            raise OutputError(f"{path} cannot be written, because its folder is read-only; choose another folder.")


def make_folder(path: Path, *, empty: bool = False) -> None:
    """Make sure that a folder exists and, if `empty`, that it holds nothing."""
    with explained(path):
        path.mkdir(parents=True, exist_ok=True)
        if empty and any(not entry.name.startswith(".") for entry in path.iterdir()):
            raise OutputError(
                f"{path} is not empty; pass {named('force', True)} to replace files in it, or choose another folder."
            )


def write_bytes(path: Path, data: bytes, *, force: bool) -> None:
    with atomically(path, force=force) as file:
        file.write(data)


@contextmanager
def atomically(path: Path, *, force: bool) -> Iterator[BinaryIO]:
    """Open a hidden file beside `path`, and give it that name only when the block has succeeded."""
    temporary = path.with_name(f"{_stem(path)}-{secrets.token_hex(6)}.part")
    with explained(path):
        try:
            with temporary.open("xb") as file:
                yield file
            _check_free(path, force=force)
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)


def remove_leftovers(paths: Iterable[Path]) -> None:
    """Delete the hidden files that a killed process left while it was writing one of `paths`."""
    stems = {path.with_name(_stem(path)) for path in paths}
    for folder in {stem.parent for stem in stems}:
        for part in folder.glob(".burstfuse-*.part"):
            if part.with_name(part.name.rpartition("-")[0]) in stems:
                with explained(part):
                    part.unlink(missing_ok=True)


def _stem(path: Path) -> str:
    return f".burstfuse-{zlib.crc32(os.fsencode(path.name)):08x}"


def _check_free(path: Path, *, force: bool) -> None:
    if os.path.lexists(path) and not force:
        raise OutputError(f"{path} already exists; pass {named('force', True)} to replace it, or choose another name.")


@contextmanager
def explained(path: Path | str) -> Iterator[None]:
    """Turn a failure to write into one line."""
    try:
        yield
    except OSError as error:
        cause = error.strerror or error
        raise OutputError(
            f"{path} cannot be written ({cause}); check the name, the free space and the permissions."
        ) from error
