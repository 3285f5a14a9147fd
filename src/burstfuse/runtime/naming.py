"""How messages name a setting: as Python's argument, unless a front end has names of its own."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from contextvars import ContextVar

from burstfuse.runtime.context import holding

Speller = Callable[[str, object], str]


def _as_argument(name: str, value: object) -> str:
    return name if value is None else f"{name}={value!r}"


_speller: ContextVar[Speller] = ContextVar("speller", default=_as_argument)


def named(name: str, value: object = None) -> str:
    """Return a setting, and its value if one is given, as the user would write it.

    >>> named("cfa", "RGGB"), named("wb")
    ("cfa='RGGB'", 'wb')
    """
    return _speller.get()(name, value)


def spelling(speller: Speller) -> AbstractContextManager[None]:
    """Let `speller` name the settings in the messages of all work started inside this block."""
    return holding(_speller, speller)
