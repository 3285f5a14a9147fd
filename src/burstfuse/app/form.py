"""The controls as the page draws them, made from the definitions in `burstfuse.options`."""

from collections.abc import Callable
from typing import Any

from burstfuse import InputError
from burstfuse.app.library import Stack
from burstfuse.app.settings import FILE, LOOK, MERGING, Settings, finish_of, label_of, suiting, type_of
from burstfuse.options import FIELDS, choices_of
from burstfuse.render.style import style_of

Json = dict[str, Any]

_SPELT = {"srgb": "sRGB", "p3": "Display P3", "rec2020": "Rec. 2020", "int16": "16-bit integer"}
_MOST_STEPS = 100  # A whole number with more is typed, and one with only two is chosen.
_SLIDERS = {"exposure_ev": {"min": -4, "max": 4}}  # Short enough to be set finely. More can be typed.
# What a choice takes with it, so that it is not refused for the sake of a setting that it overrides.
_ALSO: dict[tuple[str, object], Settings] = {
    ("scale", 2): {"fast": False, "best": True},
    ("moving", "blur"): {"deghost": None},
    ("moving", "remove"): {"deghost": None},
}


def burst_form(stack: Stack) -> Json:
    """Return the controls of one burst, each with the reason if it cannot be used at present."""

    def refusal(changes: Settings) -> str | None:
        try:
            stack.adjusted(changes)
        except InputError as error:
            return str(error)
        return None

    own = style_of(finish_of(stack.settings))._asdict()
    merging = [_control(name, stack.settings, refusal) for name in MERGING if name not in ("fast", "best")]
    look = [_control(name, stack.settings, refusal, own.get(name)) for name in LOOK]
    return {"merge": [_quality(stack.settings, refusal), *merging], "look": look}


def file_form(settings: Settings, kind: str) -> list[Json]:
    """Return the controls that have an effect on a file of this kind."""
    shown = [name for name in FILE if name in suiting({**settings, name: _other_value(name)}, kind)]
    form = {name: _control(name, settings, lambda _: None) for name in shown}
    if kind == "tif":
        form["bits"]["choices"].append(_choice("Linear float", {"bits": None}, "bits" not in settings, None))
    elif "bits" in form:
        form["bits"]["choices"][0]["chosen"] |= "bits" not in settings
    return list(form.values())


def _control(name: str, settings: Settings, refusal: Callable[[Settings], str | None], implied: object = None) -> Json:
    (field, control), kind = FIELDS[name], type_of(name)
    value = settings.get(name, implied if field.default is None else field.default)
    described = {"name": name, "label": label_of(name), "help": control.help, "changed": name in settings}
    least, most = control.limits or (0, 0)
    if choices := choices_of(field.type) or ((least, most) if kind is int and most == least + 1 else ()):
        sets = {it: {name: it, **_ALSO.get((name, it), {})} for it in choices}
        offered = [_choice(_spelt(name, it), sets[it], it == value, refusal(sets[it])) for it in choices]
        return described | {"kind": "choice", "choices": offered}
    shape = "switch" if kind is bool else "number" if most - least > _MOST_STEPS else "slider"
    span = {"least": least, "most": most, "step": 1 if kind is int else 0.05, "slider": _SLIDERS.get(name)}
    return described | span | {"kind": shape, "value": value, "refusal": refusal({name: _other_value(name)})}


def _quality(settings: Settings, refusal: Callable[[Settings], str | None]) -> Json:
    """Two switches that exclude each other are one choice."""
    sets: dict[str, Settings] = {
        label_of("fast"): {"fast": True, "best": False, "scale": None},
        "Standard": {"fast": False, "best": False, "scale": None},
        label_of("best"): {"fast": False, "best": True},
    }
    chosen = label_of("fast") if "fast" in settings else label_of("best") if "best" in settings else "Standard"
    return {
        "name": "merge-quality",
        "label": "Quality",
        "help": " ".join(f"{label_of(name)}: {FIELDS[name][1].help}" for name in ("fast", "best")),
        "changed": chosen != "Standard",
        "kind": "choice",
        "choices": [_choice(label, it, label == chosen, refusal(it)) for label, it in sets.items()],
    }


def _choice(label: str, sets: Settings, chosen: bool, refusal: str | None) -> Json:
    return {"label": label, "sets": sets, "chosen": chosen, "refusal": refusal}


def _spelt(name: str, value: object) -> str:
    return f"{value}\N{MULTIPLICATION SIGN}" if name == "scale" else _SPELT.get(str(value), str(value).capitalize())


def _other_value(name: str) -> object:
    """Return a value other than the default, with which to try whether a setting has any effect."""
    field, control = FIELDS[name]
    return next(it for it in choices_of(field.type) or (control.limits or (False, True))[::-1] if it != field.default)
