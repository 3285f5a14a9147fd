"""Where a recipe's examples come from. Sources are sent to worker processes, so they import no PyTorch."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from burstfuse.challenge.calibrate import fit_look
from burstfuse.challenge.layout import Scene, find_pairs, read_truth
from burstfuse.challenge.look import Look
from burstfuse.colour import encode_srgb
from burstfuse.errors import InputError
from burstfuse.lab.examples import Example, merged_example, mosaic_example
from burstfuse.lab.networks import network_spec
from burstfuse.lab.recipe import Data, Recipe
from burstfuse.lab.store import open_store, prepare
from burstfuse.restore.network import FEATURES_VERSION, Reads
from burstfuse.simulate.dataset import SimulatedSet, find_scenes


def prepare_examples(recipe: Recipe, folder: Path) -> Example:
    """Return the recipe's examples from `folder`, making them first if need be."""
    data, reads = recipe.data, network_spec(recipe.network).reads
    key = f"{reads} {FEATURES_VERSION} {data.model_dump_json()}"
    prepare(folder, key, _count(data), lambda: _source(data, reads))
    store = open_store(folder)
    # A mosaic's crop may have to start one pixel in.
    side = 2 * min(store.inputs.shape[1:3]) if reads == "merge" else min(store.inputs.shape[1:3]) - 2
    if recipe.crop > side:
        raise InputError(f"The recipe's crop of {recipe.crop} does not fit its scenes; use at most {side // 16 * 16}.")
    return store


@dataclass(frozen=True)
class _Simulated:
    data: Data
    reads: Reads
    scenes: tuple[Path, ...]

    def __call__(self, number: int) -> Example:
        data = self.data
        # Spreads the two presets evenly over the numbers.
        ntire = self.reads == "mosaics" or int((number + 1) * data.ntire) > int(number * data.ntire)
        simulation = SimulatedSet(
            preset="ntire" if ntire else "wide",
            shape=(data.size, data.size),
            seed=data.seed,
            scenes=self.scenes,
            procedural=data.procedural,
        ).burst(number)
        if self.reads == "mosaics":
            return mosaic_example(simulation.burst, encode_srgb(simulation.camera_rgb))
        return merged_example(simulation.burst, simulation.camera_rgb)


@dataclass(frozen=True)
class _Official:
    scenes: tuple[Scene, ...]
    look: Look | None

    def __call__(self, number: int) -> Example:
        scene = self.scenes[number]
        burst = scene.read()
        truth = read_truth(scene, burst)
        if self.look is None:
            return mosaic_example(burst, truth.transpose(2, 0, 1))
        return merged_example(burst, np.ascontiguousarray(self.look.invert(truth).transpose(2, 0, 1)))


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


def _source(data: Data, reads: Reads) -> Callable[[int], Example]:
    if data.folder is None:
        return _Simulated(data, reads, find_scenes(data.scenes))
    scenes = find_pairs(data.folder)
    # A network that reads the merge restores linear light, so the ground truth's look is undone for it.
    return _Official(scenes, fit_look(scenes)[0] if reads == "merge" else None)
