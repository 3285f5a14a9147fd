"""The state of a training run. A step depends only on that and its own number, so resuming is exact."""

import copy
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from accelerate import Accelerator
from torch import Tensor, nn

from burstfuse.errors import InputError, OutputError
from burstfuse.lab import losses
from burstfuse.lab.batches import Store, random_batch, whole
from burstfuse.lab.checkpoint import Header, load_checkpoint, load_state, load_weights, save_checkpoint
from burstfuse.lab.examples import input_shape
from burstfuse.lab.networks import OwnSpec, Task, network_spec
from burstfuse.lab.networks.base import ExposureGains
from burstfuse.lab.networks.blocks.local import set_training_crop
from burstfuse.lab.networks.blocks.spynet import SpyNet
from burstfuse.lab.optimiser import build_optimiser, learning_rate
from burstfuse.lab.recipe import CLOCKS, Recipe, Stage
from burstfuse.lab.sources import Kind, held_out_count
from burstfuse.lab.weights import read_weights
from burstfuse.restore.network import FEATURES_VERSIONS

Stores = dict[Kind, Store]
_GAIN_EXAMPLES = 16
_TRIAL_SHAPE = (16, 16)


class Run:
    """A network with its optimiser, its averaged weights and its place in the schedule."""

    def __init__(self, recipe: Recipe, network: str, accelerator: Accelerator) -> None:
        self.recipe, self.accelerator = recipe, accelerator
        self.spec = spec = network_spec(network, recipe.options)
        try:
            recipe.check_against(spec)
        except ValueError as error:
            raise InputError(f"The recipe does not suit its network: {error}; see docs/training.md.") from error
        self.header = Header(
            network=network, features_version=FEATURES_VERSIONS[spec.reads], recipe=recipe.model_dump(mode="json")
        )
        torch.manual_seed(recipe.seed)
        self.reads, self._held_out = spec.reads, held_out_count(recipe.data)
        self.network = spec.build()
        runner = spec.runner(self.network, accelerator.device)
        self._trainable = [weight for weight in self.network.parameters() if weight.requires_grad]
        self._try_stages(runner)
        self.ema = copy.deepcopy(self.network).eval().requires_grad_(False)
        self._ema_runner = spec.runner(self.ema, accelerator.device)
        optimiser = build_optimiser(self.network, recipe.optimiser)
        self._wrapped, self._optimiser = accelerator.prepare(runner, optimiser)
        self._batch_loss: Callable[..., Tensor] = losses.batch_loss
        if recipe.compile and accelerator.device.type == "cuda":
            self._wrapped, self._batch_loss = (
                torch.compile(it, dynamic=False) for it in (self._wrapped, self._batch_loss)
            )
        self._averaged, self._current = map(_floats, (self.ema, self.network))
        self._entered: Stage | None = None

    def _try_stages(self, runner: nn.Module) -> None:
        """Run each stage on a blank example, so that one which cannot train is refused before any work."""
        recipe, parts = self.recipe, dict(self.network.named_modules())
        for name in {name for stage in recipe.stages for name in stage.freeze}:
            if not name or name not in parts:
                known = ", ".join(dict(self.network.named_children()))
                raise InputError(f"The recipe freezes {name!r}, which {recipe.network} lacks; it has {known}.")
        is_own = isinstance(self.spec, OwnSpec)
        for number, stage in enumerate(recipe.planned_stages, 1):
            if is_own or stage.freeze:
                self._freeze(stage.freeze)
                shape = (stage.crop or recipe.crop) if is_own else _TRIAL_SHAPE
                inputs = torch.zeros(input_shape(self.reads, shape), device=self.accelerator.device)
                if not _answer(runner.eval(), inputs, stage.task).requires_grad:
                    raise InputError(f"Stage {number} of the recipe leaves its task no weights to train; freeze less.")
        self._freeze(())

    def _freeze(self, names: tuple[str, ...]) -> None:
        self.network.train()
        for weight in self._trainable:
            weight.requires_grad = True
        for name in names:
            self.network.get_submodule(name).eval().requires_grad_(False)

    @property
    def progress(self) -> float:
        by_time = self.header.seconds / (60 * self.recipe.minutes) if self.recipe.minutes else 0
        return min(max(self.header.step / self.recipe.steps, by_time), 1)

    def start(self) -> None:
        """Load the weights that the recipe starts from, if it names any."""
        recipe = self.recipe
        if recipe.start_from:
            own = recipe.network if isinstance(self.spec, OwnSpec) else None
            weights = read_weights(recipe.start_from, finished=False, network=own)
            load_weights(self.network, weights.tensors, recipe.start_from)
        if recipe.spynet:
            spynet = next((part for part in self.network.modules() if isinstance(part, SpyNet)), None)
            if spynet is None:
                raise InputError(f"{recipe.network} has no SpyNet to load {recipe.spynet} into; remove that key.")
            spynet.load_published(load_state(recipe.spynet), str(recipe.spynet))
        self.ema.load_state_dict(self.network.state_dict())

    def step(self, stores: Stores) -> float:
        """Take one step, and return its loss."""
        recipe, accelerator, header, clock = self.recipe, self.accelerator, self.header, CLOCKS[self.recipe.clock]
        started = clock()
        if header.step == 0:
            self._measure_exposures(stores[self.reads])
        index, passed = recipe.stage_at(self.progress)
        stage = self._enter(index)
        peak = stage.learning_rate or recipe.optimiser.learning_rate
        place = (header.stage_step, passed) if recipe.optimiser.restarts else (header.step, self.progress)
        for group in self._optimiser.param_groups:
            group["lr"] = learning_rate(recipe.optimiser, peak, *place)
        loss = self._loss(stage, stores)
        accelerator.backward(loss)
        accelerator.clip_grad_norm_(self.network.parameters(), recipe.optimiser.clip_norm)
        with accelerator.autocast():  # Muon's matrix products need little precision.
            self._optimiser.step()
        self._optimiser.zero_grad()
        header.step, header.stage_step = header.step + 1, header.stage_step + 1
        # Early in a stage, the average is over the last tenth or so of its steps.
        torch._foreach_lerp_(self._averaged, self._current, max(1 - recipe.ema, 10 / (header.stage_step + 9)))
        # All processes must agree on the time, or they would stop at different steps.
        shared = torch.stack([loss.detach(), loss.new_tensor(clock() - started)])
        mean_loss, seconds = accelerator.reduce(shared, "mean").tolist()
        header.seconds += seconds
        return float(mean_loss)

    def _enter(self, index: int) -> Stage:
        header, stage = self.header, self.recipe.planned_stages[index]
        if index != header.stage:
            header.stage, header.stage_step = index, 0
        if stage is not self._entered:
            self._entered, header.task, header.crop = stage, stage.task, stage.crop or self.recipe.crop
            self._freeze(stage.freeze)
            for model in (self.network, self.ema):
                set_training_crop(model, header.crop)
        return stage

    def _loss(self, stage: Stage, stores: Stores) -> Tensor:
        recipe, accelerator, is_flow = self.recipe, self.accelerator, stage.task == "flow"
        rng = np.random.default_rng([recipe.seed, self.header.step, accelerator.process_index])
        torch.manual_seed(int(rng.integers(2**62)))
        store = stores["flow" if is_flow else self.reads]
        indices = rng.integers(self._held_out, len(store.inputs), stage.batch or recipe.batch)
        augment = () if is_flow else recipe.augment
        batch = random_batch(store, self.reads, indices, stage.crop or recipe.crop, augment, rng, accelerator.device)
        output = _answer(self._wrapped, batch.inputs, stage.task)
        if is_flow:
            return losses.flow_loss(output, batch.answer)
        return self._batch_loss(output, batch, self.reads, recipe.loss)

    def _measure_exposures(self, store: Store) -> None:
        for part in self.network.modules():
            if isinstance(part, ExposureGains):
                mosaics = store.inputs[-_GAIN_EXAMPLES:].to(self.accelerator.device)
                part.fit(mosaics.permute(0, 3, 1, 2).float())

    @torch.no_grad()
    def validate(self, stores: Stores) -> tuple[float, Tensor]:
        """Return the mean PSNR of the held-out examples, and the last one's result beside its truth."""
        scores, store = [], stores[self.reads]
        if self.reads != "mosaics":
            rows, columns = (side - side % self.spec.tiling.cell_multiple or side for side in store.inputs.shape[1:3])
            store = Store(store.inputs[:, :rows, :columns], store.answer[:, :rows, :columns], store.constants)
        for index in range(self._held_out):
            batch = whole(store, index, self.accelerator.device)
            output = _answer(self._ema_runner, batch.inputs, "draft" if self.header.task == "draft" else "picture")
            result, truth = losses.pictures(output, batch, self.reads)
            scores.append(-10 * ((result - truth).square().mean() + 1e-12).log10().item())
        return float(np.mean(scores)), torch.cat([result[0], truth[0]], 2)

    def keep_if_best(self, psnr_db: float, path: Path) -> None:
        """Write the averaged weights alone, if they make pictures and none before them scored as well."""
        header = self.header
        if header.task not in ("flow", "draft") and (header.best_psnr_db is None or psnr_db > header.best_psnr_db):
            header.best_psnr_db = psnr_db
            save_checkpoint(path, header, {"ema": self.ema.state_dict()})

    def save(self, path: Path) -> None:
        moments = {
            f"{name}/{key}": value
            for name, weight in self.network.named_parameters()
            for key, value in self._optimiser.state.get(weight, {}).items()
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
            # The fused optimiser needs each moment laid out in memory as its weight is.
            like = torch.empty_like(weights[name]) if value.ndim else value.to(self.accelerator.device)
            self._optimiser.state[weights[name]][key] = like.copy_(value)
        if self.accelerator.scaler and header.scaler:
            self.accelerator.scaler.load_state_dict(header.scaler)


def _answer(network: nn.Module, inputs: Tensor, task: Task) -> Tensor:
    return network(inputs) if task == "picture" else network(inputs, task)


def _floats(network: nn.Module) -> list[Tensor]:
    """Return the stored floating-point tensors. One that layers share comes once."""
    tensors = dict.fromkeys(network.state_dict(keep_vars=True).values())
    return [value.detach() for value in tensors if value.is_floating_point()]
