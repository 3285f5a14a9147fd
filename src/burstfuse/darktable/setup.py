"""Put the script into darktable's folder, or take it out. The user's own lines in `luarc` stay as they are."""

import os
import re
import sys
from pathlib import Path

from burstfuse.errors import InputError, OutputError
from burstfuse.formats.write.target import explained, make_folder, write_bytes

_SCRIPT = Path(__file__).with_name("burstfuse.lua")
_LINE = b'xpcall(require, print, "burstfuse")'  # A fault in our script must not stop the user's own.
_OURS = re.compile(rb"(?m)(?:^|(?<=\xef\xbb\xbf))" + re.escape(_LINE) + rb"\r?$\n?")
# Ours goes first, because nothing may follow a last line that returns. Only a byte order mark and "#!" precede it.
_HEAD = re.compile(rb"(?:\xef\xbb\xbf)?(?:#.*\n)?")


def install_plugin(config: Path | None) -> Path:
    script, luarc = _places(config)
    text = _read(luarc)
    make_folder(script.parent)
    write_bytes(script, _read(_SCRIPT).replace(b'"@PYTHON@"', _lua_string(sys.executable)), force=True)
    if not _OURS.search(text):
        write_bytes(luarc, _HEAD.sub(lambda head: head[0] + _LINE + b"\n", text, count=1), force=True)
    return script


def remove_plugin(config: Path | None) -> Path | None:
    """Return the script, if anything was installed."""
    script, luarc = _places(config)
    text, lines = _OURS.subn(b"", _read(luarc))
    if lines:
        write_bytes(luarc, text, force=True)
    with explained(script):
        was_there = script.exists()
        script.unlink(missing_ok=True)
    return script if was_there or lines else None


def _places(config: Path | None) -> tuple[Path, Path]:
    """Return the script and `luarc`. That may be a link, if the user keeps settings in a repository."""
    if config is None:
        base = os.environ.get("LOCALAPPDATA" if os.name == "nt" else "XDG_CONFIG_HOME")
        config = Path(base or Path.home() / ".config", "darktable")
    elif not config.is_dir():
        raise InputError(f"{config} is not a folder; name the one that holds darktable's darktablerc.")
    script = config / "lua" / _SCRIPT.name
    if _read(script).splitlines()[:1] not in ([], _read(_SCRIPT).splitlines()[:1]):
        raise OutputError(f"{script} is not the script that burstfuse installs; move it away first.")
    return script, Path(os.path.realpath(config / "luarc"))


def _read(path: Path) -> bytes:
    with explained(path):
        return path.read_bytes() if path.exists() else b""


def _lua_string(text: str) -> bytes:
    r"""
    >>> print(_lua_string('/a "b"/c').decode())
    "/a\032\034b\034/c"
    """
    letters = (bytes([it]) for it in os.fsencode(text))
    return b'"%s"' % b"".join(it if it.isalnum() or it in b"/._-" else b"\\%03d" % ord(it) for it in letters)
