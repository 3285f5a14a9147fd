"""The commands that write the same files as an export."""

import os
import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path

from burstfuse.app.library import Stack
from burstfuse.app.settings import WB
from burstfuse.options import FIELDS, spelt_as_flag


def merge_commands(stacks: Sequence[Stack], outputs: Sequence[Path]) -> list[str]:
    folders = dict.fromkeys(path.parent for path in outputs)
    lines: list[list[str | Path]] = [["mkdir", "-p", it] for it in folders if not it.is_dir()]
    lines += [["burstfuse", "merge", *it.paths, "-o", to, *_flags(it)] for it, to in zip(stacks, outputs, strict=True)]
    return list(map(_line, lines))


def batch_command(card: Path, frames: int | None, stacks: Sequence[Stack], folder: Path, kind: str) -> str | None:
    """Return one command for all of a card's bursts, if they are all set alike."""
    if len({tuple(_flags(stack)) for stack in stacks}) > 1:
        return None
    counting = ["--frames", str(frames)] if frames else []
    return _line(["burstfuse", "batch", card, "-o", folder, "--format", kind, *counting, *_flags(stacks[0])])


def _flags(stack: Stack) -> list[str]:
    settings = {"reference": stack.options.reference, **stack.settings}
    words = [
        it for name in FIELDS if settings.get(name) is not None for it in spelt_as_flag(name, settings[name]).split()
    ]
    return words + (spelt_as_flag(WB, "{:g},{:g}".format(*settings[WB])).split() if WB in settings else [])


def _line(words: Iterable[str | Path]) -> str:
    return " ".join(quoted(os.fspath(word)) for word in words)


def quoted(word: str) -> str:
    r"""Return a word that the shell takes as it is: PowerShell on Windows, and elsewhere Bash or Zsh.

    >>> print(quoted("a $b.NEF"))
    'a $b.NEF'
    """
    if os.name == "nt":  # PowerShell also takes the typographic quotes for quotes.
        doubled = "".join(letter * (1 + (letter in "'\u2018\u2019\u201a\u201b")) for letter in word)
        return word if word.replace("-", "").isalnum() else f"'{doubled}'"
    if word.isprintable():
        return shlex.quote(word)
    # A line break, or a name that is not UTF-8, would not survive being copied from the page.
    return "$'" + "".join(chr(it) if bytes([it]).isalnum() else f"\\x{it:02x}" for it in os.fsencode(word)) + "'"
