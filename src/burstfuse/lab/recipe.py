"""A training run's settings, read from TOML. The defaults live here and nowhere else."""

import time
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

from burstfuse.errors import InputError
from burstfuse.lab.networks import ALL, NetworkSpec, Task, network_spec
from burstfuse.lab.split import fitting_count, names_a_folder
from burstfuse.lab.user_code import Source
from burstfuse.options import DEFAULT_MODEL
from burstfuse.restore.network import BEST_MODEL

BUILT_IN = Path(__file__).with_name("recipes")
_FREE_ON_RESUME = ("steps", "minutes", "checkpoint_steps", "checkpoint_minutes", "precision", "compile")
# For a user's network that comes without a recipe: a first look, as short as the `NAME-short` recipes.
_TRIAL = {
    "minutes": 5,
    "crop": 64,
    "data": {"bursts": 100, "size": 128, "validation": 4},
    "optimiser": {"learning_rate": 2e-3, "warmup_steps": 20},
}

CLOCKS = {"wall": time.perf_counter, "cpu": time.process_time}

Share = Annotated[float, Field(ge=0, le=1)]
Side = Annotated[int, Field(ge=16, multiple_of=16)]
Crop = Annotated[tuple[Side, Side], BeforeValidator(lambda crop: (crop, crop) if isinstance(crop, int) else crop)]
Term = Literal["l1", "mse", "huber", "charbonnier", "psnr", "fft", "gradient", "guide"]
Loss = Annotated[dict[Term, PositiveFloat], Field(min_length=1)]
Augmentation = Literal["flip", "transpose", "mixup"]
Validation = Annotated[
    PositiveInt | Annotated[str, Field(min_length=1)],
    BeforeValidator(lambda given: int(given) if isinstance(given, str) and given.isdecimal() else given),
]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Data(_Section):
    """Either `folder`, in the challenge's layout, or simulated bursts of `scenes`."""

    folder: Path | None = None
    scenes: tuple[Path, ...] = ()
    procedural: Share = 0.12
    preset: Literal["wide", "varied", "detailed"] = "wide"
    ntire: Share = 0.2
    bursts: PositiveInt = 200
    size: Annotated[int, Field(ge=64, multiple_of=16)] = 384
    validation: Validation = 20
    seed: Annotated[int, Field(ge=0)] = 0


class Optimiser(_Section):
    name: Literal["adamw", "muon"] = "adamw"
    learning_rate: PositiveFloat = 1e-3
    final_learning_rate: NonNegativeFloat = 0.0
    decay: Literal["cosine", "linear", "steps"] = "cosine"
    decay_steps: PositiveInt = 10_000
    decay_factor: Share = 0.5
    warmup_steps: Annotated[int, Field(ge=0)] = 100
    restarts: bool = True
    betas: tuple[Annotated[float, Field(ge=0, lt=1)], Annotated[float, Field(ge=0, lt=1)]] = (0.9, 0.99)
    weight_decay: NonNegativeFloat = 0.0
    clip_norm: PositiveFloat = 1.0


class Stage(_Section):
    """A part of the run, with its own schedule if the optimiser `restarts`. What it omits is as in the recipe."""

    share: PositiveFloat = 1.0
    task: Task = "picture"
    freeze: tuple[str, ...] = ()
    crop: Crop | None = None
    batch: PositiveInt | None = None
    learning_rate: PositiveFloat | None = None


class Recipe(_Section):
    """The run ends, and the learning rate has decayed, after `steps` or `minutes`, whichever comes first."""

    version: Literal[1] = 1
    network: str = "default"
    options: dict[str, JsonValue] = {}
    start_from: str | None = None
    spynet: Path | None = None
    seed: Annotated[int, Field(ge=0)] = 0
    steps: PositiveInt = 1_000_000
    minutes: PositiveFloat | None = None
    crop: Crop = (96, 96)
    batch: PositiveInt = 8
    loss: Loss = {"l1": 1.0}
    augment: tuple[Augmentation, ...] = ("flip", "transpose")
    precision: Literal["no", "bf16", "fp16"] = "no"
    compile: bool = False
    ema: Annotated[float, Field(ge=0, lt=1)] = 0.999
    clock: Literal["wall", "cpu"] = "wall"
    checkpoint_steps: PositiveInt = 2000
    checkpoint_minutes: PositiveFloat = 5.0
    data: Data = Data()
    optimiser: Optimiser = Optimiser()
    stages: Annotated[tuple[Stage, ...], Field(min_length=1)] = (Stage(),)

    @model_validator(mode="after")
    def _suits_the_network(self) -> Self:
        """Stored recipes come through here too, so a user's network is not looked at."""
        if self.network in ALL:
            if self.options:
                raise ValueError(f"options are for a network of your own, and {self.network} takes none")
            self.check_against(ALL[self.network])
        elif not Source.parse(self.network):
            raise ValueError(f"there is no network called {self.network!r}, only {', '.join(ALL)} and FILE.py:NAME")
        return self

    def check_against(self, spec: NetworkSpec) -> None:
        """Raise ValueError if the network cannot be trained in this way."""
        tasks = {stage.task for stage in self.stages}
        if unknown := tasks.difference(spec.tasks):
            raise ValueError(f"{self.network} has no task {min(unknown)!r}, only {', '.join(spec.tasks)}")
        if "guide" in self.loss and tasks != {"guided"}:
            raise ValueError("the guide loss needs the guided task in every stage")
        if spec.reads != "mosaics" and ("mixup" in self.augment or {"fft", "gradient"} & set(self.loss)):
            raise ValueError("mixup and the fft and gradient losses need a network that reads mosaics")

    @property
    def spec(self) -> NetworkSpec:
        return network_spec(self.network, self.options)

    @property
    def planned_stages(self) -> tuple[Stage, ...]:
        """The stages that will run: given weights for SpyNet, those that would pre-train it are left out."""
        return tuple(stage for stage in self.stages if not (self.spynet and stage.task == "flow")) or self.stages

    def stage_at(self, progress: float) -> tuple[int, float]:
        """Return the index among `planned_stages`, and the share of that stage that has passed."""
        shares = [stage.share for stage in self.planned_stages]
        index, passed = 0, progress * sum(shares)
        while index < len(shares) - 1 and passed >= shares[index]:
            index, passed = index + 1, passed - shares[index]
        return index, min(passed / shares[index], 1)

    def differences(self, stored: dict[str, Any]) -> list[str]:
        """Return the keys that keep a run with the `stored` recipe from being resumed with this one."""
        ours, theirs = self.model_dump(mode="json"), Recipe.model_validate(stored).model_dump(mode="json")
        return [key for key in ours if ours[key] != theirs[key] and key not in _FREE_ON_RESUME]


def load_recipe(
    name: str,
    *,
    folder: Path | None = None,
    scenes: Sequence[Path] | None = None,
    validation: int | str | None = None,
    **changes: Any,
) -> Recipe:
    """Read a TOML file, or a built-in recipe by name. Paths in it count from its own folder.

    Args:
        name: Or ``FILE.py:NAME``, for a short trial of that network.
        folder, scenes, validation: In place of the recipe's data.
        changes: Top-level keys to replace; None leaves a key as it is.
    """
    built_in = {path.stem: path for path in sorted(BUILT_IN.glob("*.toml"))}
    path, changes = built_in.get(name, Path(name)), {key: it for key, it in changes.items() if it is not None}
    with _explained(path, built_in):
        if Source.parse(name):
            own, written, changes = {}, _TRIAL, {"network": name} | changes
        else:
            own = _read(path)
            written = _extended(own, path, built_in)
        recipe = Recipe.model_validate(written | changes)
        data = (
            recipe.data if validation is None else Data.model_validate(dict(recipe.data) | {"validation": validation})
        )

    def home(is_argument: bool) -> Path:
        return Path() if is_argument else path.parent

    def beside(item: Path | str, *, is_argument: bool = False) -> Path:
        return (home(is_argument) / Path(item).expanduser()).resolve()

    if not (folder or scenes):
        folder, scenes = data.folder and beside(data.folder), list(map(beside, data.scenes))
    if folder and scenes:
        raise InputError(f"{path} is given both a folder and scenes to simulate; choose one.")
    held = data.validation
    if isinstance(held, str):
        if not folder:
            raise InputError(f"{path}: simulated bursts are held out by their count, not as {held}; give a number.")
        held = str(beside(held, is_argument=validation is not None)) if names_a_folder(held) else held
    elif folder and validation is None and (name in built_in or "validation" not in own.get("data", {})):
        held = fitting_count(folder, held)
    places = {"folder": folder and folder.resolve(), "scenes": tuple(scene.resolve() for scene in scenes or ())}
    start = recipe.start_from
    if start and start not in (DEFAULT_MODEL, BEST_MODEL) and "start_from" not in changes:
        start = str(beside(start))
    source = Source.parse(recipe.network)
    return recipe.model_copy(
        update={
            "network": str(source.within(home("network" in changes))) if source else recipe.network,
            "data": data.model_copy(update=places | {"validation": held}),
            "start_from": start,
            "spynet": recipe.spynet and beside(recipe.spynet),
        }
    )


def named_network(name: str) -> tuple[str, dict[str, Any]]:
    """Return a network's name and options, given that name or a recipe's file."""
    if not name.lower().endswith(".toml"):
        network_spec(name)
        return name, {}
    recipe = load_recipe(name, validation=1)  # With a count, the data need not be there.
    return recipe.network, recipe.options


@contextmanager
def _explained(path: Path, built_in: dict[str, Path]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        remedy = f"name a TOML file, FILE.py:NAME or one of {', '.join(built_in)}"
        raise InputError(f"{path} cannot be read ({error.strerror}); {remedy}.") from error
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"])).removesuffix(".constrained-int")
        message = first["msg"].removeprefix("Value error, ")
        cause = "is not a recipe key" if first["type"] == "extra_forbidden" else f"is wrong ({message})"
        raise InputError(f"{path}: {f'{key} {cause}' if key else message}; see docs/training.md.") from error
    except ValueError as error:
        raise InputError(f"{path} is not UTF-8 TOML ({error}); correct it.") from error


def _read(path: Path) -> dict[str, Any]:
    if path.suffix == ".py":
        raise InputError(f"{path} is code and not a recipe; name the network in it, as in {path}:Net.")
    if not (written := tomllib.loads(path.read_text("utf-8-sig"))):
        raise InputError(f"{path} is empty; write its keys, or name a built-in recipe.")
    return written


def _extended(own: dict[str, Any], path: Path, built_in: dict[str, Path]) -> dict[str, Any]:
    """Return a file's keys, over those of the built-in recipe that it `extends`."""
    written = dict(own)
    if (parent := written.pop("extends", None)) is None:
        return written
    if str(parent) not in built_in:
        raise InputError(f"{path} extends {parent!r}, which is not built in; choose one of {', '.join(built_in)}.")
    inherited = _extended(_read(built_in[parent]), built_in[parent], built_in)
    for section in ("data", "optimiser"):
        if isinstance(written.get(section), dict):
            written[section] = inherited.get(section, {}) | written[section]
    return inherited | written
