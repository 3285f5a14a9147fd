"""Train networks for equal time on the same scenes, and measure each one."""

import hashlib
import json
import multiprocessing
import platform
import re
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

from burstfuse.challenge.calibrate import fit_look
from burstfuse.challenge.layout import find_pairs, quantise, read_truth, tiff_bytes
from burstfuse.challenge.look import Look
from burstfuse.challenge.predict import predict_scene
from burstfuse.challenge.score import mean_score, score_pair
from burstfuse.errors import BurstfuseError, InputError, OutputError
from burstfuse.formats.write.target import make_folder, write_bytes
from burstfuse.lab.networks import NETWORKS, OwnSpec
from burstfuse.lab.recipe import CLOCKS, Recipe, load_recipe
from burstfuse.lab.user_code import Source
from burstfuse.options import DEFAULT_MODEL
from burstfuse.restore.models import load_model
from burstfuse.restore.network import BEST_MODEL, Network
from burstfuse.runtime.limits import peak_memory_bytes
from burstfuse.runtime.parallel import core_count
from burstfuse.runtime.progress import tracked
from burstfuse.simulate.dataset import SimulatedSet, find_scenes
from burstfuse.simulate.files import save_set

_SIMULATED_SCENES, _SIMULATED_SHAPE = 208, (192, 192)
_HELD_OUT = 8
_OTHER_SETTINGS = "holds a comparison with other settings; repeat those, or choose another folder"
# The rows of the shipped weights, as `predict` runs them without and with --best, and their models.
SHIPPED_ROWS = {"shipped": DEFAULT_MODEL, BEST_MODEL: BEST_MODEL}


@dataclass(frozen=True, slots=True, kw_only=True)
class Conditions:
    """What all networks of a comparison share: the time to train, the size to time, and the clock for both."""

    minutes: float
    shape: tuple[int, int]
    clock: Literal["wall", "cpu"] = "wall"


@dataclass(frozen=True, slots=True, kw_only=True)
class Entry:
    """One network's figures.

    Attributes:
        steps: None for shipped weights.
        psnr, ssim: The challenge's score on the held-out scenes.
        flops: At 768x1536.
        latency_s, memory_mb: For one scene of the given size, all stages included.
    """

    name: str
    steps: int | None
    psnr: float
    ssim: float
    parameters: int
    flops: int
    latency_s: float
    memory_mb: float
    device: str


def run_bench(
    names: Sequence[str], folder: Path, conditions: Conditions, *, data: Path | None, scenes: list[Path]
) -> tuple[list[Entry], Path]:
    """Return each network's figures, and the folder of scenes.

    A network that `folder` already holds is not trained again. The shipped weights are measured every time.
    """
    images, pairs = find_scenes(scenes), data or folder / "scenes"
    held_out = max(1, min(_HELD_OUT, (len(find_pairs(data)) if data else _SIMULATED_SCENES) // 4))
    recipes = {_label(name): _recipe(name, pairs, held_out, conditions) for name in names}
    if len(recipes) < len(names):
        raise InputError("Two of the networks to compare would have the same name in the table; rename one's file.")
    own = {
        label: _alone(_fingerprint, folder / label, recipe)
        for label, recipe in recipes.items()
        if recipe and label not in NETWORKS
    }
    places = [str(data and data.resolve()), [str(path.resolve()) for path in images]]
    _claim(folder, [conditions.minutes, list(conditions.shape), *places, *({conditions.clock} - {"wall"})])
    for label, fingerprint in own.items():
        _claim(folder / label, [fingerprint], "was trained from other code or settings; delete it to train it anew")
    if data is None and len(list(pairs.glob("*-gt.tif"))) < _SIMULATED_SCENES:
        save_set(
            SimulatedSet(preset="ntire", shape=_SIMULATED_SHAPE, scenes=images), _SIMULATED_SCENES, pairs, force=True
        )
    entries = []
    for label, recipe in tracked(list(recipes.items()), "Comparing"):
        run = folder / label
        if not ((stored := run / "figures.json").exists() and recipe):
            figures = _alone(_train_and_score, run, recipe, pairs, held_out)
            figures |= _alone(_time_one_scene, run, recipe, conditions)
            write_bytes(stored, json.dumps(asdict(Entry(name=label, **figures))).encode(), force=True)
        entries.append(Entry(**json.loads(stored.read_bytes())))
    return entries, pairs


def _label(name: str) -> str:
    """Return the name of a network's row and folder. It holds nothing that a path, a table or a plot would act on."""
    if name in NETWORKS or name in SHIPPED_ROWS:
        return name
    if source := Source.parse(name):
        words = f"{source.short.place.removesuffix('.py')}-{source.name}"
    elif name.lower().endswith(".toml"):
        words = f"{Path(name).stem}-recipe"
    else:
        known = ", ".join([*NETWORKS, *SHIPPED_ROWS])
        raise InputError(f"There is no network called {name!r} to compare; give FILE.py:NAME, a recipe or {known}.")
    return re.sub(r"[\W_]+", "-", words).strip("-")


def _recipe(name: str, pairs: Path, held_out: int, conditions: Conditions) -> Recipe | None:
    if name in SHIPPED_ROWS:
        return None
    source = f"{name}-short" if name in NETWORKS else name
    return load_recipe(source, folder=pairs, validation=held_out, minutes=conditions.minutes, clock=conditions.clock)


def _fingerprint(run: Path, recipe: Recipe) -> str:
    """Return what tells this version of a user's network and recipe from others, and refuse one that is broken."""
    spec = recipe.spec
    spec.build()
    code = spec.source.own_files().values() if isinstance(spec, OwnSpec) else ()
    return hashlib.sha256(b"".join([recipe.model_dump_json(exclude_defaults=True).encode(), *code])).hexdigest()


def _claim(folder: Path, settings: list[Any], otherwise: str = _OTHER_SETTINGS) -> None:
    """Make sure that all runs in `folder` have these settings."""
    marker = folder / "settings.json"
    make_folder(folder)
    if not marker.exists() and any(folder.iterdir()):
        raise OutputError(f"{folder} is not empty; choose another folder.")
    if marker.exists() and json.loads(marker.read_bytes()) != settings:
        raise OutputError(f"{folder} {otherwise}.")
    write_bytes(marker, json.dumps(settings).encode(), force=True)


def _alone[Answer](work: Callable[..., Answer], run: Path, *arguments: Any) -> Answer:
    """Run in a new process, so that one network's memory does not count for the next. This one never loads torch."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        try:
            return pool.submit(work, run, *arguments).result()
        except BrokenProcessPool as error:
            raise BurstfuseError(f"{run} was killed, probably for memory; lower --size.") from error


def _train_and_score(run: Path, recipe: Recipe | None, pairs: Path, held_out: int) -> dict[str, Any]:
    from burstfuse.lab.budget import measure_budget
    from burstfuse.lab.checkpoint import load_checkpoint
    from burstfuse.lab.export import export_onnx
    from burstfuse.lab.train import train
    from burstfuse.lab.weights import trained_network

    steps, scenes, own = None, find_pairs(pairs), _own_code(recipe)
    if recipe:
        steps = load_checkpoint(train(recipe, run))[0].step
        if recipe.spec.reads != "mosaics":
            exported = export_onnx(*trained_network(str(run), network=own), (0, 0))[0]
            write_bytes(run / "network.onnx", exported, force=True)
    network, scores = _network(run, recipe), []
    look = Look() if network.reads == "mosaics" else fit_look(scenes[held_out:])[0]
    make_folder(run / "results")
    for scene in scenes[:held_out]:
        burst = scene.read()
        result = predict_scene(burst, network, look)
        write_bytes(run / "results" / f"{scene.name}-out.tif", tiff_bytes(result), force=True)
        scores.append(score_pair(scene.name, result, quantise(read_truth(scene, burst))))
    mean = mean_score(scores)
    budget = measure_budget(str(run.absolute()), network=own) if recipe else measure_budget(SHIPPED_ROWS[run.name])
    return {
        "steps": steps,
        "psnr": mean.psnr,
        "ssim": mean.ssim,
        "parameters": budget.parameters,
        "flops": budget.flops,
    }


def _own_code(recipe: Recipe | None) -> str | None:
    return recipe.network if recipe and Source.parse(recipe.network) else None


def _network(run: Path, recipe: Recipe | None) -> Network:
    """Return a run's network as users would run it: by ONNX Runtime if it reads the merge."""
    if recipe is None:
        return load_model(SHIPPED_ROWS[run.name])
    exported = run / "network.onnx"
    return load_model(exported) if exported.exists() else load_model(run.absolute(), network=_own_code(recipe))


def _time_one_scene(run: Path, recipe: Recipe | None, conditions: Conditions) -> dict[str, Any]:
    network, clock = _network(run, recipe), CLOCKS[conditions.clock]
    warm_up, burst = (SimulatedSet(preset="ntire", shape=size).burst(0).burst for size in ((64, 64), conditions.shape))
    predict_scene(warm_up, network, Look())
    times: list[float] = []
    while len(times) < 5 and sum(times) < 5:
        started = clock()
        predict_scene(burst, network, Look())
        times.append(clock() - started)
    torch = sys.modules.get("torch")
    if torch and torch.cuda.is_available():
        memory, device = torch.cuda.max_memory_allocated(), torch.cuda.get_device_name()
    else:
        memory = peak_memory_bytes()
        device = f"{core_count()} {platform.machine()} {'core' if core_count() == 1 else 'cores'}"
    return {"latency_s": min(times), "memory_mb": memory / 1e6, "device": device}
