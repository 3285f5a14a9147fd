"""The one trainer. Every step depends only on the seed and its own number, so a resumed run continues exactly."""

import copy
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from accelerate import Accelerator
from torch.utils.tensorboard import SummaryWriter

from burstfuse.errors import BurstfuseError, OutputError
from burstfuse.lab import losses
from burstfuse.lab.batches import random_batch, whole
from burstfuse.lab.checkpoint import FILE_NAME, Header, load_checkpoint, load_weights, save_checkpoint
from burstfuse.lab.examples import Example
from burstfuse.lab.networks import network_spec
from burstfuse.lab.optimiser import build_optimiser, learning_rate
from burstfuse.lab.recipe import Recipe
from burstfuse.lab.sources import prepare_examples
from burstfuse.lab.weights import trained_network
from burstfuse.progress import listener


@dataclass(frozen=True, slots=True, kw_only=True)
class Report:
    """The state of a run at a checkpoint. `psnr_db` is the averaged weights' mean on the held-out examples."""

    step: int
    seconds: float
    loss: float
    psnr_db: float


def train(recipe: Recipe, folder: Path, report: Callable[[Report], None] = lambda _: None) -> Path:
    """Train into `folder`, or resume the run that is there, and return the checkpoint's path."""
    accelerator = Accelerator(mixed_precision=recipe.precision, cpu=not torch.cuda.is_available())
    run = Run(recipe, accelerator)
    path = folder / FILE_NAME
    if path.exists():
        run.resume(path)
    elif recipe.start_from:
        run.start_from(recipe.start_from)
    if run.progress < 1:
        with accelerator.main_process_first():
            store = prepare_examples(recipe, folder / "examples")
        _train_to_end(run, store, path, report)
    accelerator.end_training()
    return path


def _train_to_end(run: "Run", store: Example, path: Path, report: Callable[[Report], None]) -> None:
    header, is_main = run.header, run.accelerator.is_main_process
    recent: list[float] = []
    while run.progress < 1:
        recent.append(run.step(store))
        listener().advance("Training", int(1000 * run.progress), 1000)
        if not np.isfinite(recent[-1]):
            kept = f"{path} keeps the last good weights" if path.exists() else "nothing was saved"
            raise BurstfuseError(f"Training diverged at step {header.step} and {kept}; lower the learning rate.")
        if is_main and (header.step % run.recipe.checkpoint_steps == 0 or run.progress >= 1):
            psnr_db, sample = run.validate(store)
            if np.isfinite(psnr_db):
                run.save(path)
                state = Report(step=header.step, seconds=header.seconds, loss=float(np.mean(recent)), psnr_db=psnr_db)
                with SummaryWriter(path.parent / "curves", purge_step=header.step) as curves:
                    curves.add_scalar("loss", state.loss, header.step)
                    curves.add_scalar("validation PSNR", psnr_db, header.step)
                    curves.add_image("result and truth", sample, header.step)
                report(state)
            recent.clear()


class Run:
    """A network with its optimiser, its averaged weights and its place in the schedule."""

    def __init__(self, recipe: Recipe, accelerator: Accelerator) -> None:
        self.recipe, self.accelerator = recipe, accelerator
        self.header = Header(network=recipe.network, recipe=recipe.model_dump(mode="json"))
        spec = network_spec(recipe.network)
        torch.manual_seed(recipe.seed)
        self.reads = spec.reads
        self.network = spec.build().to(accelerator.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.ema = copy.deepcopy(self.network).eval().requires_grad_(False)
        self._wrapped, self._optimiser = accelerator.prepare(
            self.network, build_optimiser(self.network, recipe.optimiser)
        )
        self._averaged, self._current = (
            [value for value in model.state_dict().values() if value.is_floating_point()]
            for model in (self.ema, self.network)
        )

    @property
    def progress(self) -> float:
        by_time = self.header.seconds / (60 * self.recipe.minutes) if self.recipe.minutes else 0
        return min(max(self.header.step / self.recipe.steps, by_time), 1)

    def step(self, store: Example) -> float:
        """Take one step, and return its loss: infinite if the weights can no longer be trusted."""
        started, recipe, accelerator, header = time.perf_counter(), self.recipe, self.accelerator, self.header
        rng = np.random.default_rng([recipe.seed, header.step, accelerator.process_index])
        torch.manual_seed(int(rng.integers(2**62)))
        indices = rng.integers(recipe.data.validation, len(store.inputs), recipe.batch)
        batch = random_batch(store, self.reads, indices, recipe.crop, rng, accelerator.device)
        for group in self._optimiser.param_groups:
            group["lr"] = learning_rate(recipe.optimiser, header.step, self.progress)
        loss = losses.batch_loss(self._wrapped(batch.inputs), batch, self.reads, recipe.loss)
        accelerator.backward(loss)
        accelerator.clip_grad_norm_(self.network.parameters(), recipe.optimiser.clip_norm)
        with accelerator.autocast():  # Muon's matrix products need little precision.
            self._optimiser.step()
        self._optimiser.zero_grad()
        header.step += 1
        # Early on, the average is over the last tenth or so of the steps.
        torch._foreach_lerp_(self._averaged, self._current, max(1 - recipe.ema, 10 / (header.step + 9)))
        # All processes must agree on the time, or they would stop at different steps.
        shared = torch.stack([loss.detach(), loss.new_tensor(time.perf_counter() - started)])
        mean_loss, seconds = accelerator.reduce(shared, "mean").tolist()
        header.seconds += seconds
        return float(mean_loss)

    @torch.no_grad()
    def validate(self, store: Example) -> tuple[float, torch.Tensor]:
        """Return the mean PSNR of the held-out examples, and the last one's result beside its truth."""
        scores = []
        for index in range(self.recipe.data.validation):
            batch = whole(store, index, self.accelerator.device)
            result, truth = losses.pictures(self.ema(batch.inputs), batch, self.reads)
            scores.append(-10 * ((result - truth).square().mean() + 1e-12).log10().item())
        return float(np.mean(scores)), torch.cat([result[0], truth[0]], 2)

    def save(self, path: Path) -> None:
        states = self._optimiser.state
        moments = {
            f"{name}/{key}": value
            for name, weight in self.network.named_parameters()
            for key, value in states.get(weight, {}).items()
        }
        self.header.scaler = self.accelerator.scaler.state_dict() if self.accelerator.scaler else {}
        groups = {"ema": self.ema.state_dict(), "network": self.network.state_dict(), "optimiser": moments}
        save_checkpoint(path, self.header, groups)

    def resume(self, path: Path) -> None:
        header, groups = load_checkpoint(path)
        if changed := self.recipe.differences(header.recipe):
            raise OutputError(f"{path} is from a run with another {changed[0]}; use its recipe, or another folder.")
        self.header = header.model_copy(update={"recipe": self.header.recipe})
        load_weights(self.ema, groups["ema"], str(path))
        load_weights(self.network, groups["network"], str(path))
        weights = dict(self.network.named_parameters())
        for entry, value in groups["optimiser"].items():
            name, key = entry.split("/")
            like = torch.empty_like(weights[name]) if value.ndim else value.to(self.accelerator.device)
            self._optimiser.state[weights[name]][key] = like.copy_(value)
        if self.accelerator.scaler and header.scaler:
            self.accelerator.scaler.load_state_dict(header.scaler)

    def start_from(self, source: str) -> None:
        weights = trained_network(source)[1].state_dict()
        for model in (self.network, self.ema):
            load_weights(model, weights, source)
