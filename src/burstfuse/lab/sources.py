"""Where a recipe's examples come from. Sources are sent to worker processes, so they import no PyTorch."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from burstfuse.challenge.calibrate import fit_look
from burstfuse.challenge.layout import Scene, find_pairs, read_truth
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
from burstfuse.lab.networks import network_spec
from burstfuse.lab.recipe import Data, Recipe
from burstfuse.lab.residual_examples import residual_example
from burstfuse.lab.store import open_store, prepare
from burstfuse.restore.network import FEATURES_VERSIONS, Reads
from burstfuse.simulate.dataset import SimulatedSet, find_scenes

Kind = Reads | Literal["flow"]


def prepare_examples(recipe: Recipe, folder: Path) -> dict[Kind, Example]:
    """Return the examples that the recipe needs from within a run's `folder`, making them first if need be."""
    data, reads = recipe.data, network_spec(recipe.network).reads
    stores: dict[Kind, Example] = {reads: _prepared(data, reads, folder / "examples")}
    for stage in recipe.planned_stages:
        kind: Kind = "flow" if stage.task == "flow" else reads
        if kind not in stores:  # Only the simulator knows the motion.
            stores[kind] = _prepared(data.model_copy(update={"folder": None}), kind, folder / "flow-examples")
        crop = stage.crop or recipe.crop
        height, width = (side * (2 if kind in CELL_CHANNELS else 1) for side in stores[kind].inputs.shape[1:3])
        if crop[0] > height or crop[1] > width:
            raise InputError(
                f"The recipe's crop of {crop[0]}x{crop[1]} does not fit scenes of {height}x{width}; "
                "lower it, or use larger scenes."
            )
    return stores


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
    """Return the number of examples. The first `data.validation` of them are never trained on."""
    if data.folder is None:
        return data.validation + data.bursts
    count = len(find_pairs(data.folder))
    if count <= data.validation:
        raise InputError(
            f"{data.folder} has {count} scenes, and {data.validation} are held out; lower data.validation."
        )
    return count


def _source(data: Data, kind: Kind) -> Callable[[int], Example]:
    if data.folder is None:
        return _Simulated(data, kind, find_scenes(data.scenes))
    scenes = find_pairs(data.folder)
    # A network that reads the merge restores linear light, so the ground truth's look is undone for it.
    return _Official(scenes, kind, fit_look(scenes[data.validation :])[0] if kind in CELL_CHANNELS else None)
