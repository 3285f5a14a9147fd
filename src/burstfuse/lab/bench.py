"""Train networks for equal time on the same scenes, and measure each one."""

import json
import multiprocessing
import platform
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, TypeVar

from burstfuse.challenge.calibrate import fit_look
from burstfuse.challenge.layout import find_pairs, quantise, read_truth, tiff_bytes
from burstfuse.challenge.look import Look
from burstfuse.challenge.predict import predict_scene
from burstfuse.challenge.score import mean_score, score_pair
from burstfuse.errors import BurstfuseError, InputError, OutputError
from burstfuse.formats.write.target import make_folder, write_bytes
from burstfuse.lab.networks import NETWORKS
from burstfuse.lab.recipe import Recipe, load_recipe
from burstfuse.restore.models import load_model
from burstfuse.restore.network import Network
from burstfuse.runtime.limits import peak_memory_bytes
from burstfuse.runtime.parallel import core_count
from burstfuse.runtime.progress import tracked
from burstfuse.simulate.dataset import SimulatedSet, find_scenes
from burstfuse.simulate.files import save_set

Answer = TypeVar("Answer")
_SIMULATED_SCENES, _SIMULATED_SHAPE = 208, (192, 192)
_HELD_OUT = 8


@dataclass(frozen=True, slots=True, kw_only=True)
class Entry:
    """One network's figures.

    Attributes:
        psnr, ssim: The challenge's score on the held-out scenes.
        flops: At 768x1536.
        latency_s, memory_mb: For one scene of the given size, all stages included.
    """

    name: str
    steps: int
    psnr: float
    ssim: float
    parameters: int
    flops: int
    latency_s: float
    memory_mb: float
    device: str


def run_bench(
    names: Sequence[str], folder: Path, *, minutes: float, shape: tuple[int, int], data: Path | None, scenes: list[Path]
) -> tuple[list[Entry], Path]:
    """Return each network's figures, and the folder of scenes. What `folder` already holds is not done again."""
    for name in names:
        if name not in NETWORKS:
            raise InputError(f"There is no network called {name!r} to compare; choose from {', '.join(NETWORKS)}.")
    recipes = [load_recipe(f"{name}-short", folder=data or folder / "scenes", minutes=minutes) for name in names]
    images = find_scenes(scenes)
    if data:
        find_pairs(data)
    _claim(folder, [minutes, list(shape), str(data and data.resolve()), [str(path.resolve()) for path in images]])
    if data is None:
        data = folder / "scenes"
        if len(list(data.glob("*-gt.tif"))) < _SIMULATED_SCENES:
            bursts = SimulatedSet(preset="ntire", shape=_SIMULATED_SHAPE, scenes=images)
            save_set(bursts, _SIMULATED_SCENES, data, force=True)
    entries = []
    for recipe in tracked(recipes, "Comparing"):
        run = folder / recipe.network
        if not (stored := run / "figures.json").exists():
            figures = _alone(_train_and_score, run, recipe) | _alone(_time_one_scene, run, shape)
            write_bytes(stored, json.dumps(asdict(Entry(name=recipe.network, **figures))).encode(), force=True)
        entries.append(Entry(**json.loads(stored.read_bytes())))
    return entries, data


def _claim(folder: Path, settings: list[Any]) -> None:
    """Make sure that all runs in `folder` have these settings."""
    marker = folder / "settings.json"
    make_folder(folder)
    if not marker.exists() and any(folder.iterdir()):
        raise OutputError(f"{folder} is not empty; choose another folder.")
    if marker.exists() and json.loads(marker.read_bytes()) != settings:
        raise OutputError(f"{folder} holds a comparison with other settings; repeat those, or choose another folder.")
    write_bytes(marker, json.dumps(settings).encode(), force=True)


def _alone(work: Callable[..., Answer], run: Path, *arguments: Any) -> Answer:
    """Run in a new process, so that one network's memory does not count for the next. This one never loads torch."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        try:
            return pool.submit(work, run, *arguments).result()
        except BrokenProcessPool as error:
            raise BurstfuseError(f"{run} was killed, probably for memory; lower --size.") from error


def _train_and_score(run: Path, recipe: Recipe) -> dict[str, Any]:
    from burstfuse.lab.budget import measure_budget
    from burstfuse.lab.checkpoint import load_checkpoint
    from burstfuse.lab.export import export_onnx
    from burstfuse.lab.train import train
    from burstfuse.lab.weights import trained_network

    assert recipe.data.folder is not None
    scenes = find_pairs(recipe.data.folder)
    held_out = max(1, min(_HELD_OUT, len(scenes) // 4))
    recipe = recipe.model_copy(update={"data": recipe.data.model_copy(update={"validation": held_out})})
    steps = load_checkpoint(train(recipe, run))[0].step
    look = Look()
    if NETWORKS[recipe.network].reads == "merge":
        look = fit_look(scenes[held_out:])[0]
        write_bytes(run / "network.onnx", export_onnx(*trained_network(str(run)), (0, 0))[0], force=True)
    network, scores = _network(run), []
    make_folder(run / "results")
    for scene in scenes[:held_out]:
        burst = scene.read()
        result = predict_scene(burst, network, look)
        write_bytes(run / "results" / f"{scene.name}-out.tif", tiff_bytes(result), force=True)
        scores.append(score_pair(scene.name, result, quantise(read_truth(scene, burst))))
    mean, budget = mean_score(scores), measure_budget(recipe.network)
    return {
        "steps": steps,
        "psnr": mean.psnr,
        "ssim": mean.ssim,
        "parameters": budget.parameters,
        "flops": budget.flops,
    }


def _network(run: Path) -> Network:
    """Return a run's network as users would run it: by ONNX Runtime if it reads the merge."""
    exported = run / "network.onnx"
    return load_model(exported if exported.exists() else run.absolute())


def _time_one_scene(run: Path, shape: tuple[int, int]) -> dict[str, Any]:
    network = _network(run)
    warm_up, burst = (SimulatedSet(preset="ntire", shape=size).burst(0).burst for size in ((64, 64), shape))
    predict_scene(warm_up, network, Look())
    times: list[float] = []
    while len(times) < 5 and sum(times) < 5:
        started = time.perf_counter()
        predict_scene(burst, network, Look())
        times.append(time.perf_counter() - started)
    torch = sys.modules.get("torch")
    if torch and torch.cuda.is_available():
        memory, device = torch.cuda.max_memory_allocated(), torch.cuda.get_device_name()
    else:
        memory = peak_memory_bytes()
        device = f"{core_count()} {platform.machine()} {'core' if core_count() == 1 else 'cores'}"
    return {"latency_s": min(times), "memory_mb": memory / 1e6, "device": device}
