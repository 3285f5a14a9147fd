"""The controls, each defined once. A new field of `Options` or `Finish` reaches Python, `merge` and `batch` alike."""

import os
from collections.abc import Iterator
from dataclasses import Field, dataclass, field, fields
from inspect import cleandoc
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeVar, get_args, get_origin

from burstfuse.errors import InputError
from burstfuse.runtime.naming import named

if TYPE_CHECKING:
    from burstfuse.restore.network import Network

DngKind = Literal["linear", "mosaic", "int16"]
Device = Literal["cpu", "cuda"]
Format = Literal["dng", "exr", "tif", "jpg", "png"]
Settings = TypeVar("Settings", bound=type)

DEFAULT_MODEL = "default"


class Control(NamedTuple):
    """What a front end needs in order to offer a field.

    Attributes:
        limits: The least and the greatest value of a number.
        formats: The only formats on which it has an effect; empty for all.
        flag: Its name on the command line, if that is not the field's.
        metavar: What stands for its value in the command's help.
        typed_as: The type of what a user can type, if Python takes more.
    """

    help: str
    limits: tuple[float, float] | None = None
    formats: tuple[Format, ...] = ()
    flag: str | None = None
    metavar: str | None = None
    typed_as: type | None = None


def _offered(default: object, control: Control) -> Any:
    return field(default=default, metadata={Control: control})


def controls(settings: Any) -> Iterator[tuple[Field[Any], Control]]:
    """Yield each field of `Options` or `Finish` with its control."""
    return ((it, it.metadata[Control]) for it in fields(settings))


def _documented(settings: Settings) -> Settings:
    """Add the controls to the class's docstring, for `help`."""
    lines = [
        f"    {it.name}: {control.help}" + (" From {:g} to {:g}.".format(*control.limits) if control.limits else "")
        for it, control in controls(settings)
    ]
    settings.__doc__ = "\n".join([cleandoc(settings.__doc__ or ""), "", "Attributes:", *lines])
    return settings


def _check(settings: object) -> None:
    for it, control in controls(settings):
        value = getattr(settings, it.name)
        if control.limits:
            least, most = control.limits
            if not (isinstance(value, Real) and least <= float(value) <= most):
                raise InputError(f"{named(it.name, value)} is out of range; give a number from {least:g} to {most:g}.")
        if (choices := _choices(it.type)) and value not in (*choices, it.default):
            raise InputError(f"{named(it.name, value)} is not known; choose one of {', '.join(map(str, choices))}.")


def _choices(kind: object) -> tuple[object, ...]:
    """Return the values of a Literal type, which may be optional."""
    return get_args(kind) if get_origin(kind) is Literal else sum(map(_choices, get_args(kind)), ())


@_documented
@dataclass(frozen=True, slots=True, kw_only=True)
class Options:
    """How a burst is merged. `fuse` also takes each field as a keyword."""

    reference: int | None = _offered(
        None, Control("The frame whose moment and framing to show, from 0. Default: a sharp one.", metavar="N")
    )
    fast: bool = _offered(False, Control("Skip the network: quicker, and somewhat noisier."))
    best: bool = _offered(False, Control("Add a second pass over the raw samples: slower, and finer in detail."))
    scale: int = _offered(1, Control("2 gives twice the pixels each way, and implies best.", limits=(1, 2)))
    denoise: float = _offered(1.0, Control("0 keeps all the grain that merging leaves.", limits=(0, 2)))
    deghost: float = _offered(1.0, Control("0 blends whatever moves.", limits=(0, 2)))
    align: bool = _offered(True, Control("Without alignment, the frames are taken as they lie."))
    model: "str | os.PathLike[str] | Network | None" = _offered(
        DEFAULT_MODEL,
        Control("default, a checkpoint, a run's folder or an exported .onnx file.", metavar="NAME|PATH", typed_as=str),
    )
    device: Device | None = _offered(None, Control("Where the network runs. cuda needs the lab extra."))

    def __post_init__(self) -> None:
        _check(self)
        if not isinstance(self.reference, Integral | None):
            raise InputError(f"{named('reference', self.reference)} is not a frame's number; count them from 0.")


@_documented
@dataclass(frozen=True, slots=True, kw_only=True)
class Finish:
    """How a merged image is saved."""

    exposure_ev: float = _offered(
        0.0, Control("Brighten or darken the result, in stops.", limits=(-10, 10), flag="exposure", metavar="EV")
    )
    tone: float = _offered(
        1.0, Control("The strength of local tone mapping in JPEG and PNG.", limits=(0, 2), formats=("jpg", "png"))
    )
    dng: DngKind = _offered(
        "linear", Control("The kind of DNG: float RGB, a float mosaic, or integer RGB.", formats=("dng",))
    )
    ultrahdr: bool = _offered(False, Control("Give a JPEG a gain map for HDR screens.", formats=("jpg",)))

    def __post_init__(self) -> None:
        _check(self)

    def check_suits(self, kind: str, *names: str) -> None:
        """Refuse any setting, or any of `names`, that a file of this kind would silently ignore."""
        for it, control in controls(self):
            is_set = getattr(self, it.name) != it.default and (it.name in names or not names)
            if is_set and control.formats and kind not in control.formats:
                suited = " or ".join(f".{suffix}" for suffix in control.formats)
                raise InputError(f"{named(it.name)} has no effect on a .{kind} file; write a {suited} file.")
