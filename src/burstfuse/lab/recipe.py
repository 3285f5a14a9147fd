"""A training run's settings, read from TOML. The defaults live here and nowhere else."""

import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, PositiveFloat, PositiveInt, ValidationError

from burstfuse.errors import InputError

BUILT_IN = Path(__file__).with_name("recipes")
_FREE_ON_RESUME = ("steps", "minutes", "checkpoint_steps", "precision")
Share = Annotated[float, Field(ge=0, le=1)]
Loss = Annotated[dict[Literal["l1", "mse", "huber"], PositiveFloat], Field(min_length=1)]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Data(_Section):
    """Either `folder`, in the challenge's layout, or simulated bursts of `scenes`."""

    folder: Path | None = None
    scenes: tuple[Path, ...] = ()
    procedural: Share = 0.12
    ntire: Share = 0.2
    bursts: PositiveInt = 200
    size: Annotated[int, Field(ge=64, multiple_of=16)] = 384
    validation: PositiveInt = 20
    seed: Annotated[int, Field(ge=0)] = 0


class Optimiser(_Section):
    name: Literal["adamw", "muon"] = "adamw"
    learning_rate: PositiveFloat = 1e-3
    final_learning_rate: NonNegativeFloat = 0.0
    decay: Literal["cosine", "linear"] = "cosine"
    warmup_steps: Annotated[int, Field(ge=0)] = 100
    betas: tuple[Annotated[float, Field(ge=0, lt=1)], Annotated[float, Field(ge=0, lt=1)]] = (0.9, 0.99)
    weight_decay: NonNegativeFloat = 0.0
    clip_norm: PositiveFloat = 1.0


class Recipe(_Section):
    """The run ends, and the learning rate has decayed, after `steps` or `minutes`, whichever comes first."""

    version: Literal[1] = 1
    network: str = "default"
    start_from: str | None = None
    seed: Annotated[int, Field(ge=0)] = 0
    steps: PositiveInt = 1_000_000
    minutes: PositiveFloat | None = None
    crop: Annotated[int, Field(ge=16, multiple_of=16)] = 96
    batch: PositiveInt = 8
    loss: Loss = {"l1": 1.0}
    precision: Literal["no", "bf16", "fp16"] = "no"
    ema: Annotated[float, Field(ge=0, lt=1)] = 0.999
    checkpoint_steps: PositiveInt = 2000
    data: Data = Data()
    optimiser: Optimiser = Optimiser()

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
        written = tomllib.loads(path.read_text("utf-8-sig"))
        recipe = Recipe.model_validate(written | {key: value for key, value in changes.items() if value is not None})
    except OSError as error:
        remedy = f"name a TOML file or one of {', '.join(built_in)}"
        raise InputError(f"{path} cannot be read ({error.strerror}); {remedy}.") from error
    except ValidationError as error:
        first = error.errors()[0]
        cause = "is not a recipe key" if first["type"] == "extra_forbidden" else f"is wrong ({first['msg']})"
        raise InputError(f"{path}: {'.'.join(map(str, first['loc']))} {cause}; see docs/training.md.") from error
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
    if start and start != "default" and not changes.get("start_from"):
        start = str(beside(Path(start)))
    return recipe.model_copy(update={"data": recipe.data.model_copy(update=places), "start_from": start})
