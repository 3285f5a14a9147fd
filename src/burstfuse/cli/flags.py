"""Make flags of the fields of `Options` and `Finish`."""

import inspect
from collections.abc import Callable
from dataclasses import Field
from functools import wraps
from typing import Annotated, Any

import typer

from burstfuse.options import FIELDS, Control, Finish, Options, controls
from burstfuse.options import spelt_as_flag as spelt_as_flag

_GROUPS = (Options, Finish)


def with_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Replace each parameter that is an `Options` or a `Finish` with a flag for each of its fields."""
    own = inspect.signature(command).parameters.values()
    groups = {it.name: it.annotation for it in own if it.annotation in _GROUPS}
    parameters = []
    for it in own:
        if it.name in groups:
            parameters += [_parameter(field, control) for field, control in controls(it.annotation)]
        else:
            parameters.append(it.replace(kind=it.KEYWORD_ONLY))

    @wraps(command)
    def run(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(**{field.name: _value(field, values.pop(field.name)) for field, _ in controls(group)})
        command(**values)

    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {it.name: it.annotation for it in parameters}
    return run


def field_flag(name: str) -> Any:
    """Return one field's flag, for a command that takes only some."""
    field, control = FIELDS[name]
    flag = spelt_as_flag(name, False if field.default is True else None)
    span = control.limits and "{:g}..{:g}".format(*control.limits)
    return typer.Option(flag, metavar=control.metavar or span, help=control.help)


def _parameter(field: Field[Any], control: Control) -> inspect.Parameter:
    annotation = Annotated[control.typed_as or field.type, field_flag(field.name)]  # type: ignore[valid-type]
    default = _value(field, field.default)
    return inspect.Parameter(field.name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def _value(field: Field[Any], given: object) -> object:
    """A switch that is on by default has a flag that turns it off."""
    return not given if field.default is True else given
