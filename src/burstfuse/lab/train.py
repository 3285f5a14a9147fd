"""The one trainer: a run from its start or its last checkpoint to its end."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from statistics import fmean
from typing import cast

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from torch import distributed
from torch.utils.tensorboard import SummaryWriter

from burstfuse.errors import BurstfuseError, InputError
from burstfuse.formats.write.target import make_folder
from burstfuse.lab.batches import as_store
from burstfuse.lab.checkpoint import BEST_FILE_NAME, FILE_NAME
from burstfuse.lab.networks import INT8
from burstfuse.lab.recipe import Recipe
from burstfuse.lab.run import Run, Stores
from burstfuse.lab.sources import check_data, prepare_examples
from burstfuse.lab.weights import read_weights
from burstfuse.runtime.progress import listener

_PATIENCE = timedelta(days=7)


@dataclass(frozen=True, slots=True, kw_only=True)
class Report:
    """The state of a run at a checkpoint. `psnr_db` is the averaged weights' mean on the held-out examples."""

    step: int
    seconds: float
    loss: float
    psnr_db: float


def train(recipe: Recipe, folder: Path, report: Callable[[Report], None] = lambda _: None) -> Path:
    """Train into `folder`, or resume the run that is there, and return the checkpoint's path."""
    if recipe.precision == "fp16" and not torch.cuda.is_available():
        raise InputError('The precision "fp16" needs a GPU, and there is none; use "bf16" or "no".')
    check_data(recipe)
    accelerator = Accelerator(
        mixed_precision=recipe.precision,
        cpu=not torch.cuda.is_available(),
        # A stage may leave part of the network out.
        kwargs_handlers=[DistributedDataParallelKwargs(find_unused_parameters=True)],
    )
    path = folder / FILE_NAME
    run = Run(recipe, _network_name(recipe, path), accelerator)
    if path.exists():
        run.resume(path)
    else:
        run.start()
    if run.progress < 1:
        make_folder(folder)
        meet = _meeting(accelerator)
        if accelerator.is_main_process:
            prepare_examples(recipe, folder)
        meet()
        examples = prepare_examples(recipe, folder)
        stores = {kind: as_store(it, run.reads, accelerator.device) for kind, it in examples.items()}
        _train_to_end(run, stores, path, report, meet)
    accelerator.end_training()
    return path


def _meeting(accelerator: Accelerator) -> Callable[[], None]:
    """Return a barrier at which the other processes can wait for as long as the first one works alone.

    The usual one is the GPUs' own, and NCCL ends the job when it has waited for ten minutes.
    """
    if accelerator.num_processes == 1:
        return lambda: None
    group = cast(distributed.ProcessGroup, distributed.new_group(backend="gloo", timeout=_PATIENCE))

    def meet() -> None:
        try:
            distributed.barrier(group)
        except RuntimeError as error:
            raise BurstfuseError("Another process of this run has stopped; see its message.") from error

    return meet


def _network_name(recipe: Recipe, checkpoint: Path) -> str:
    """Weights in 8 bits, such as the shipped ones, are tuned in that form."""
    source = str(checkpoint) if checkpoint.exists() else recipe.start_from
    if recipe.network == "default" and source and read_weights(source, finished=False).network == INT8:
        return INT8
    return recipe.network


def _train_to_end(
    run: Run, stores: Stores, path: Path, report: Callable[[Report], None], meet: Callable[[], None]
) -> None:
    header, recipe = run.header, run.recipe
    recent: list[float] = []
    saved_s = header.seconds
    while run.progress < 1:
        recent.append(run.step(stores))
        listener().advance("Training", int(1000 * run.progress), 1000)
        _check_sound(recent[-1], header.step, path)
        due = header.step % recipe.checkpoint_steps == 0 or header.seconds > saved_s + 60 * recipe.checkpoint_minutes
        if due or run.progress >= 1:
            if run.accelerator.is_main_process:
                psnr_db, sample = run.validate(stores)
                _check_sound(psnr_db, header.step, path)
                run.keep_if_best(psnr_db, path.with_name(BEST_FILE_NAME))
                run.save(path)
                state = Report(step=header.step, seconds=header.seconds, loss=fmean(recent), psnr_db=psnr_db)
                with SummaryWriter(path.parent / "curves", purge_step=header.step) as curves:
                    curves.add_scalar("loss", state.loss, header.step)
                    curves.add_scalar("validation PSNR", psnr_db, header.step)
                    curves.add_image("result and truth", sample, header.step)
                report(state)
            meet()
            recent, saved_s = [], header.seconds


def _check_sound(figure: float, step: int, path: Path) -> None:
    # No picture is wrong by anything like this, and weights can blow up for long before they overflow.
    if not math.isfinite(figure) or figure > 1e8:
        kept = f"{path} keeps the last good weights" if path.exists() else f"nothing was saved in {path.parent}"
        raise BurstfuseError(f"Training diverged at step {step} and {kept}; lower the learning rate.")
