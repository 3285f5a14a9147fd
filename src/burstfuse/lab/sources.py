"""Where a recipe's examples come from. Sources are sent to worker processes, so they import no PyTorch."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from burstfuse.challenge.calibrate import fit_look
from burstfuse.challenge.layout import Scene, common_shape, read_truth
from burstfuse.challenge.look import Look
from burstfuse.core.colour import encode_srgb
from burstfuse.errors import InputError
from burstfuse.lab.examples import (
    CELL_CHANNELS,
    DISPLAY_MU,
    HDR_MU,
    Example,
    flow_example,
    merged_example,
    mosaic_example,
)
from burstfuse.lab.recipe import Data, Recipe, Stage
from burstfuse.lab.residual_examples import residual_example
from burstfuse.lab.split import split_scenes
from burstfuse.lab.store import open_store, prepare
from burstfuse.restore.network import FEATURES_VERSIONS, Reads
from burstfuse.runtime.naming import named
from burstfuse.simulate.dataset import SimulatedSet, find_scenes

Kind = Reads | Literal["flow"]


def held_out_count(data: Data) -> int:
    """Return how many of the first examples are never trained on."""
    return len(split_scenes(data.folder, data.validation)[0]) if data.folder else int(data.validation)


def check_data(recipe: Recipe) -> None:
    """Refuse data that cannot serve the recipe, from the files' headers alone."""
    for stage in recipe.planned_stages:
        data, crop = _data_for(recipe, stage), stage.crop or recipe.crop
        if data.folder:
            held, others = split_scenes(data.folder, data.validation)
            (height, width), remedy = common_shape(held + others), "use larger scenes"
        else:
            find_scenes(data.scenes)
            (height, width), remedy = (data.size, data.size), "raise data.size"
            remedy += "" if stage.task == "flow" else f", or name the challenge's scenes with {named('data')}"
        if crop[0] > height or crop[1] > width:
            raise InputError(
                f"The recipe's crop of {crop[0]}x{crop[1]} does not fit scenes of {height}x{width}; "
                f"lower it, or {remedy}."
            )


def prepare_examples(recipe: Recipe, folder: Path) -> dict[Kind, Example]:
    """Return the examples that the recipe needs from within a run's `folder`, making them first if need be."""
    reads = recipe.spec.reads
    stores: dict[Kind, Example] = {reads: _prepared(recipe.data, reads, folder / "examples")}
    if stage := next((it for it in recipe.planned_stages if it.task == "flow"), None):
        stores["flow"] = _prepared(_data_for(recipe, stage), "flow", folder / "flow-examples")
    return stores


def _data_for(recipe: Recipe, stage: Stage) -> Data:
    if stage.task != "flow":
        return recipe.data
    # Only the simulator knows the motion.
    return recipe.data.model_copy(update={"folder": None, "validation": held_out_count(recipe.data)})


def _prepared(data: Data, kind: Kind, folder: Path) -> Example:
    version = FEATURES_VERSIONS["mosaics" if kind == "flow" else kind]
    key = f"{kind} {version} {data.model_dump_json()}"
    prepare(folder, key, _count(data), lambda: _source(data, kind))
    return open_store(folder)


@dataclass(frozen=True)
class _Simulated:
    data: Data
    kind: Kind
    scenes: tuple[Path, ...]

    def __call__(self, number: int) -> Example:
        data = self.data
        # Spreads the two presets evenly over the numbers.
        ntire = self.kind not in CELL_CHANNELS or int((number + 1) * data.ntire) > int(number * data.ntire)
        simulation = SimulatedSet(
            preset="ntire" if ntire else data.preset,
            shape=(data.size, data.size),
            seed=data.seed,
            scenes=self.scenes,
            procedural=data.procedural,
        ).burst(number)
        if self.kind == "flow":
            return flow_example(simulation)
        if self.kind == "mosaics":
            return mosaic_example(simulation.burst, encode_srgb(simulation.camera_rgb))
        mu = DISPLAY_MU if ntire else HDR_MU
        if self.kind == "residuals":
            return residual_example(simulation.burst, simulation.camera_rgb, simulation.fine_rgb, mu)
        return merged_example(simulation.burst, simulation.camera_rgb, mu)


@dataclass(frozen=True)
class _Official:
    scenes: tuple[Scene, ...]
    kind: Kind
    look: Look | None

    def __call__(self, number: int) -> Example:
        scene = self.scenes[number]
        burst = scene.read()
        truth = read_truth(scene, burst)
        if self.look is None:
            return mosaic_example(burst, truth.transpose(2, 0, 1))
        linear = np.ascontiguousarray(self.look.invert(truth).transpose(2, 0, 1))
        if self.kind == "residuals":
            return residual_example(burst, linear, None, DISPLAY_MU)
        return merged_example(burst, linear, DISPLAY_MU)


def _count(data: Data) -> int:
    return (
        sum(map(len, split_scenes(data.folder, data.validation))) if data.folder else held_out_count(data) + data.bursts
    )


def _source(data: Data, kind: Kind) -> Callable[[int], Example]:
    if data.folder is None:
        return _Simulated(data, kind, find_scenes(data.scenes))
    held, others = split_scenes(data.folder, data.validation)
    # A network that reads the merge restores linear light, so the ground truth's look is undone for it.
    return _Official(held + others, kind, fit_look(others)[0] if kind in CELL_CHANNELS else None)
