"""The front page of `--help`: commands by whom they are for, and examples."""

from typing import Any

from typer.core import TyperGroup

_PHOTOGRAPHERS = ("app", "merge", "batch", "inspect", "darktable", "demo")


def examples(*lines: str) -> str:
    """Return an epilog whose lines are not wrapped."""
    return "\n  ".join(["\b\nExamples:", *lines])


class Commands(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        researchers = [name for name in self.commands if name not in _PHOTOGRAPHERS]
        for title, names in (("For photographers", _PHOTOGRAPHERS), ("For researchers", researchers)):
            with formatter.section(title):
                formatter.write_dl([(name, self.commands[name].help or "") for name in names])
