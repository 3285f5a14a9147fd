"""What the page may set, checked and turned into `Options` and `Finish`. Only what differs from a default is kept."""

from collections.abc import Collection, Mapping
from math import isfinite
from typing import Any, get_args

import numpy as np

from burstfuse import Finish, InputError, Options, burst_from_arrays
from burstfuse.core.burst import MIN_SIDE
from burstfuse.formats.read.mosaic import with_settings
from burstfuse.options import FIELDS, choices_of, controls, spelt_as_flag
from burstfuse.restore.models import merge_network
from burstfuse.runtime.naming import named

Settings = Mapping[str, Any]

WB = "wb"  # The reader's option, and so no field.
_DECIMALS = 3  # So that the equivalent command states each number exactly.
# The reference is chosen among the frames, and a network of one's own is for the command.
MERGING = tuple(it.name for it, _ in controls(Options) if it.name not in ("reference", "model", "device"))
# These are set for an export, and the rest of the finish for each burst.
FILE = ("dng", "bits", "quality", "gamut", "long_side", "ultrahdr")
LOOK = tuple(it.name for it, _ in controls(Finish) if it.name not in FILE)
OF_A_BURST = (*MERGING, WB, *LOOK)
# The reader checks a white balance as it applies one.
_ANY_BURST = burst_from_arrays(np.zeros((1, MIN_SIDE, MIN_SIDE), np.uint16), cfa="RGGB", black=0, white=1)


def label_of(name: str) -> str:
    if name == WB:
        return "White balance"
    return FIELDS[name][1].label or spelt_as_flag(name).removeprefix("--").replace("-", " ").capitalize()


def spelt_as_label(name: str, value: object = None) -> str:
    """Name a setting in a message as the page does, or as the command does if the page lacks it.

    >>> spelt_as_label("moving", "blur"), spelt_as_label("best", True), spelt_as_label("cfa", "RGGB")
    ('“Moving subjects: blur”', '“Best”', '“burstfuse merge --cfa RGGB”')
    """
    if name not in (*OF_A_BURST, *FILE):
        return f"“burstfuse merge {spelt_as_flag(name, value)}”"
    return f"“{label_of(name)}”" if value is None or value is True else f"“{label_of(name)}: {value}”"


def changed(settings: Settings, changes: Settings, offered: Collection[str]) -> Settings:
    """Return the settings with the changes, of which a None restores the default."""
    if unknown := set(changes) - set(offered):
        raise InputError(f"{min(unknown)} is not a setting here; choose among {', '.join(offered)}.")
    given = {name: _typed(name, value) for name, value in {**settings, **changes}.items() if value is not None}
    kept = {name: value for name, value in given.items() if name == WB or value != FIELDS[name][0].default}
    merge_network(options_of(kept))  # These refuse what is out of range, or does not go together.
    finish_of(kept)
    if WB in kept:
        with_settings(_ANY_BURST, None, kept[WB])
    return kept


def options_of(settings: Settings, reference: int | None = None) -> Options:
    return Options(reference=reference, **{name: settings[name] for name in MERGING if name in settings})


def finish_of(settings: Settings) -> Finish:
    return Finish(**{name: settings[name] for name in (*LOOK, *FILE) if name in settings})


def suiting(settings: Settings, kind: str) -> Settings:
    """Leave out what has no effect on a file of this kind."""
    finish = finish_of(settings)

    def suits(name: str) -> bool:
        try:
            finish.check_suits(kind, name)
        except InputError:
            return False
        return True

    return {name: value for name, value in settings.items() if suits(name)}


def type_of(name: str) -> type:
    """Return the type of a field's values other than None."""
    declared: Any = FIELDS[name][0].type
    return type(choices[0]) if (choices := choices_of(declared)) else (*get_args(declared), declared)[0]


def _typed(name: str, value: Any) -> Any:
    if name == WB and isinstance(value, list | tuple) and len(value) == 2 and all(map(is_number, value)):
        return tuple(round(float(gain), _DECIMALS) for gain in value)
    if name != WB and type_of(name) is float and is_number(value):
        return round(float(value), _DECIMALS)
    if name == WB or type(value) is not type_of(name):
        raise InputError(f"{named(name)} cannot be {value!r}; choose one of the values that it offers.")
    return value


def is_number(value: object) -> bool:
    return (type(value) is int and abs(value) < 2**53) or (type(value) is float and isfinite(value))
