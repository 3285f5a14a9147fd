"""A training run's settings, read from TOML. The defaults live here and nowhere else."""

import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

from burstfuse.errors import InputError
from burstfuse.lab.networks import ALL, Task
from burstfuse.options import DEFAULT_MODEL
from burstfuse.restore.network import BEST_MODEL

BUILT_IN = Path(__file__).with_name("recipes")
_FREE_ON_RESUME = ("steps", "minutes", "checkpoint_steps", "checkpoint_minutes", "precision")

Share = Annotated[float, Field(ge=0, le=1)]
Side = Annotated[int, Field(ge=16, multiple_of=16)]
Crop = Annotated[tuple[Side, Side], BeforeValidator(lambda crop: (crop, crop) if isinstance(crop, int) else crop)]
Term = Literal["l1", "mse", "huber", "charbonnier", "psnr", "fft", "gradient", "guide"]
Loss = Annotated[dict[Term, PositiveFloat], Field(min_length=1)]
Augmentation = Literal["flip", "transpose", "mixup"]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Data(_Section):
    """Either `folder`, in the challenge's layout, or simulated bursts of `scenes`."""

    folder: Path | None = None
    scenes: tuple[Path, ...] = ()
    procedural: Share = 0.12
    preset: Literal["wide", "varied"] = "wide"
    ntire: Share = 0.2
    bursts: PositiveInt = 200
    size: Annotated[int, Field(ge=64, multiple_of=16)] = 384
    validation: PositiveInt = 20
    seed: Annotated[int, Field(ge=0)] = 0


class Optimiser(_Section):
    name: Literal["adamw", "muon"] = "adamw"
    learning_rate: PositiveFloat = 1e-3
    final_learning_rate: NonNegativeFloat = 0.0
    decay: Literal["cosine", "linear", "steps"] = "cosine"
    decay_steps: PositiveInt = 10_000
    decay_factor: Share = 0.5
    warmup_steps: Annotated[int, Field(ge=0)] = 100
    betas: tuple[Annotated[float, Field(ge=0, lt=1)], Annotated[float, Field(ge=0, lt=1)]] = (0.9, 0.99)
    weight_decay: NonNegativeFloat = 0.0
    clip_norm: PositiveFloat = 1.0


class Stage(_Section):
    """A part of the run, with a learning-rate schedule of its own. What it leaves out is as in the recipe."""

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
    ema: Annotated[float, Field(ge=0, lt=1)] = 0.999
    checkpoint_steps: PositiveInt = 2000
    checkpoint_minutes: PositiveFloat = 5.0
    data: Data = Data()
    optimiser: Optimiser = Optimiser()
    stages: Annotated[tuple[Stage, ...], Field(min_length=1)] = (Stage(),)

    @model_validator(mode="after")
    def _suits_the_network(self) -> Self:
        if (spec := ALL.get(self.network)) is None:
            raise ValueError(f"there is no network called {self.network!r}, only {', '.join(ALL)}")
        tasks = {stage.task for stage in self.stages}
        if unknown := tasks.difference(spec.tasks):
            raise ValueError(f"{self.network} has no task {min(unknown)!r}, only {', '.join(spec.tasks)}")
        if "guide" in self.loss and tasks != {"guided"}:
            raise ValueError("the guide loss needs the guided task in every stage")
        if spec.reads != "mosaics" and ("mixup" in self.augment or {"fft", "gradient"} & set(self.loss)):
            raise ValueError("mixup and the fft and gradient losses need a network that reads mosaics")
        return self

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
    name: str, *, folder: Path | None = None, scenes: Sequence[Path] | None = None, **changes: Any
) -> Recipe:
    """Read a TOML file, or a built-in recipe by name. Paths in it count from its own folder.

    Args:
        folder, scenes: In place of the recipe's data.
        changes: Top-level keys to replace; None leaves a key as it is.
    """
    built_in = {path.stem: path for path in sorted(BUILT_IN.glob("*.toml"))}
    path = built_in.get(name, Path(name))
    try:
        written = _read(path, built_in)
        recipe = Recipe.model_validate(written | {key: value for key, value in changes.items() if value is not None})
    except OSError as error:
        remedy = f"name a TOML file or one of {', '.join(built_in)}"
        raise InputError(f"{path} cannot be read ({error.strerror}); {remedy}.") from error
    except ValidationError as error:
        first = error.errors()[0]
        key, message = ".".join(map(str, first["loc"])), first["msg"].removeprefix("Value error, ")
        cause = "is not a recipe key" if first["type"] == "extra_forbidden" else f"is wrong ({message})"
        raise InputError(f"{path}: {f'{key} {cause}' if key else message}; see docs/training.md.") from error
    except ValueError as error:
        raise InputError(f"{path} is not UTF-8 TOML ({error}); correct it.") from error

    def beside(item: Path) -> Path:
        return (path.parent / item.expanduser()).resolve()

    if not (folder or scenes):
        folder, scenes = recipe.data.folder and beside(recipe.data.folder), list(map(beside, recipe.data.scenes))
    if folder and scenes:
        raise InputError(f"{path} is given both a folder and scenes to simulate; choose one.")
    places = {"folder": folder and folder.resolve(), "scenes": tuple(scene.resolve() for scene in scenes or ())}
    start = recipe.start_from
    if start and start not in (DEFAULT_MODEL, BEST_MODEL) and not changes.get("start_from"):
        start = str(beside(Path(start)))
    data, spynet = recipe.data.model_copy(update=places), recipe.spynet and beside(recipe.spynet)
    return recipe.model_copy(update={"data": data, "start_from": start, "spynet": spynet})


def _read(path: Path, built_in: dict[str, Path]) -> dict[str, Any]:
    """Return a file's keys, over those of the built-in recipe that it `extends`."""
    written = tomllib.loads(path.read_text("utf-8-sig"))
    if not written:
        raise InputError(f"{path} is empty; write its keys, or name a built-in recipe.")
    if (parent := written.pop("extends", None)) is None:
        return written
    if str(parent) not in built_in:
        raise InputError(f"{path} extends {parent!r}, which is not built in; choose one of {', '.join(built_in)}.")
    inherited = _read(built_in[parent], built_in)
    for section in ("data", "optimiser"):
        if isinstance(written.get(section), dict):
            written[section] = inherited.get(section, {}) | written[section]
    return inherited | written
