"""The controls, each defined once. A new field of `Options` or `Finish` reaches Python, the commands and the app."""

import os
from collections.abc import Iterator
from dataclasses import Field, dataclass, field, fields
from inspect import cleandoc
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, get_args, get_origin

from burstfuse.errors import InputError
from burstfuse.runtime.naming import named

if TYPE_CHECKING:
    from burstfuse.restore.network import Network

DngKind = Literal["linear", "mosaic", "int16"]
Device = Literal["cpu", "cuda"]
Moving = Literal["keep", "blur", "remove"]
Format = Literal["dng", "exr", "tif", "jpg", "png"]
StyleName = Literal["natural", "vivid", "soft", "flat"]
Gamut = Literal["srgb", "p3", "rec2020"]

DEFAULT_MODEL = "default"
MOST_EXPOSURE_EV = 10
_FINISHED: tuple[Format, ...] = ("jpg", "png", "tif")  # A TIFF only if it is given its bits.


class Control(NamedTuple):
    """What a front end needs in order to offer a field.

    Attributes:
        limits: The least and the greatest value of a number.
        formats: The only formats on which it has an effect; empty for all.
        flag: Its name on the command line, if that is not the field's.
        metavar: What stands for its value in the command's help.
        typed_as: The type of what a user can type, if Python takes more.
        label: Its name in the app, if that is not its flag's.
    """

    help: str
    limits: tuple[float, float] | None = None
    formats: tuple[Format, ...] = ()
    flag: str | None = None
    metavar: str | None = None
    typed_as: type | None = None
    label: str | None = None


def _offered(default: object, control: Control) -> Any:
    return field(default=default, metadata={Control: control})


def controls(settings: Any) -> Iterator[tuple[Field[Any], Control]]:
    """Yield each field of `Options` or `Finish` with its control."""
    return ((it, it.metadata[Control]) for it in fields(settings))


def _documented[Settings: type](settings: Settings) -> Settings:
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
        if control.limits and not (value is None and it.default is None):
            least, most = control.limits
            if not (isinstance(value, Real) and least <= float(value) <= most):
                raise InputError(f"{named(it.name, value)} is out of range; give a number from {least:g} to {most:g}.")
        if (choices := choices_of(it.type)) and value not in (*choices, it.default):
            raise InputError(f"{named(it.name, value)} is not known; choose one of {', '.join(map(str, choices))}.")


def choices_of(kind: object) -> tuple[object, ...]:
    """Return the values of a Literal type, which may be optional."""
    return get_args(kind) if get_origin(kind) is Literal else sum(map(choices_of, get_args(kind)), ())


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
    moving: Moving = _offered(
        "keep",
        Control(
            "What moves is shown as in the reference, averaged evenly, or replaced by what most frames show.",
            label="Moving subjects",
        ),
    )
    align: bool = _offered(
        True, Control("Without alignment, the frames are taken as they lie.", label="Align the frames")
    )
    defringe: bool = _offered(
        True, Control("Without it, the lens's colour fringes are left as they are.", label="Remove colour fringes")
    )
    model: "str | os.PathLike[str] | Network | None" = _offered(  # noqa: UP037 (for inspect.signature)
        DEFAULT_MODEL,
        Control("default, best, a checkpoint, a run's folder or an .onnx file.", metavar="NAME|PATH", typed_as=str),
    )
    device: Device | None = _offered(None, Control("Where the network runs. cuda needs the lab extra."))

    def __post_init__(self) -> None:
        _check(self)
        if not isinstance(self.reference, Integral | None):
            raise InputError(f"{named('reference', self.reference)} is not a frame's number; count them from 0.")
        if self.moving != "keep":
            if self.deghost not in (0, 1):
                raise InputError(f"{named('deghost')} has no effect with {named('moving', self.moving)}; leave it out.")
            if self.best or self.scale > 1:
                raise InputError(
                    f"The second pass cannot follow {named('moving', self.moving)}; "
                    f"leave out {named('best')} and {named('scale')}."
                )
            object.__setattr__(self, "deghost", 0.0)  # Nothing is held to the reference, in restoration either.


@_documented
@dataclass(frozen=True, slots=True, kw_only=True)
class Finish:
    """How a merged image is saved."""

    exposure_ev: float = _offered(
        0.0,
        Control(
            "Brighten or darken the result, in stops.",
            limits=(-MOST_EXPOSURE_EV, MOST_EXPOSURE_EV),
            flag="exposure",
            metavar="EV",
        ),
    )
    style: StyleName = _offered("natural", Control("The look. flat is for further editing.", formats=_FINISHED))
    tone: float = _offered(
        1.0,
        Control(
            "Local tone mapping; 0 is one curve for the whole picture.",
            limits=(0, 2),
            formats=_FINISHED,
            label="Local tone",
        ),
    )
    contrast: float = _offered(1.0, Control("The steepness of the curve.", limits=(0, 2), formats=_FINISHED))
    saturation: float = _offered(1.0, Control("0 is black and white.", limits=(0, 2), formats=_FINISHED))
    sharpen: float | None = _offered(
        None, Control("0 is none. Default: 1, or the style's own.", limits=(0, 2), formats=_FINISHED)
    )
    grain: float | None = _offered(
        None, Control("Fine grain; 0 is none. Default: 1, or the style's own.", limits=(0, 2), formats=_FINISHED)
    )
    bits: Literal[8, 16] | None = _offered(
        None,
        Control(
            "Makes a TIFF a finished picture. A PNG has 8 by default.",
            formats=("png", "tif"),
            metavar="8|16",
            typed_as=int,
        ),
    )
    gamut: Gamut = _offered(
        "srgb", Control("The colour space of a finished picture.", formats=_FINISHED, label="Colour space")
    )
    quality: int = _offered(95, Control("A JPEG's quality.", limits=(1, 100), formats=("jpg",), label="JPEG quality"))
    long_side: int | None = _offered(
        None,
        Control(
            "Reduce a larger picture to this many pixels.",
            limits=(16, 65500),
            formats=(*_FINISHED, "exr"),
            metavar="PX",
        ),
    )
    dng: DngKind = _offered(
        "linear",
        Control("The kind of DNG: float RGB, a float mosaic, or integer RGB.", formats=("dng",), label="Kind of DNG"),
    )
    ultrahdr: bool = _offered(
        False, Control("Give a JPEG a gain map for HDR screens.", formats=("jpg",), label="Ultra HDR")
    )

    def __post_init__(self) -> None:
        _check(self)
        for name in ("quality", "long_side"):
            if not isinstance(value := getattr(self, name), Integral | None):
                raise InputError(f"{named(name, value)} is not a whole number; round it.")

    def is_finished(self, kind: str) -> bool:
        """Tell whether a file of this kind holds a finished picture, and not linear light."""
        return kind in _FINISHED and (kind != "tif" or self.bits is not None)

    def check_suits(self, kind: str, *names: str) -> None:
        """Refuse any setting, or any of `names`, that a file of this kind would silently ignore."""
        for it, control in controls(self):
            if getattr(self, it.name) == it.default or (names and it.name not in names) or not control.formats:
                continue
            if kind not in control.formats:
                suited = " or ".join(f".{suffix}" for suffix in control.formats)
                raise InputError(f"{named(it.name)} has no effect on a .{kind} file; write a {suited} file.")
            if control.formats == _FINISHED and not self.is_finished(kind):
                raise InputError(f"{named(it.name)} has no effect on a linear .tif file; add {named('bits', 16)}.")


FIELDS = {it.name: (it, control) for group in (Options, Finish) for it, control in controls(group)}


def spelt_as_flag(name: str, value: object = None) -> str:
    """Return a setting as it is typed.

    >>> spelt_as_flag("exposure_ev", 2.0), spelt_as_flag("align", False), spelt_as_flag("force", True)
    ('--exposure 2', '--no-align', '--force')
    """
    word = (name in FIELDS and FIELDS[name][1].flag) or name.replace("_", "-")
    if value is None or isinstance(value, bool):
        return f"--no-{word}" if value is False else f"--{word}"
    return f"--{word} {value:g}" if isinstance(value, float) else f"--{word} {value}"
