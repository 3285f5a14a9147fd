"""The commands of the lab extra."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from burstfuse.cli import options
from burstfuse.cli.console import show, show_table
from burstfuse.restore.models import need_lab

if TYPE_CHECKING:
    from burstfuse.lab.train import Report

commands = typer.Typer()

Folder = Annotated[Path | None, typer.Option("--data", help="Train on scenes in the challenge's layout.")]
Scenes = Annotated[list[Path] | None, typer.Option(help="Simulate bursts of these images or folders. Repeatable.")]


@commands.command()
def train(
    recipe: Annotated[str, typer.Argument(help="A TOML file, or the name of a built-in recipe.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The run's folder. A run that is there resumes.")],
    data: Folder = None,
    scenes: Scenes = None,
    minutes: Annotated[float | None, typer.Option(help="The time budget, in place of the recipe's.")] = None,
    steps: Annotated[int | None, typer.Option(help="The number of steps, in place of the recipe's.")] = None,
    start_from: Annotated[str | None, typer.Option(metavar="NAME|PATH", help="Fine-tune these weights.")] = None,
    threads: options.Threads = None,
) -> None:
    """Train a network from a recipe."""
    need_lab("Training")
    from burstfuse.lab.recipe import load_recipe

    changes: dict[str, Any] = {"minutes": minutes, "steps": steps, "start_from": start_from}
    settings = load_recipe(recipe, **changes, folder=data, scenes=scenes)

    from burstfuse.lab.train import train

    show(f"The weights are in {train(settings, output, _show_report)}.")


def _show_report(it: "Report") -> None:
    show(f"Step {it.step}, {it.seconds / 60:.1f} min: loss {it.loss:.4g}, validation {it.psnr_db:.2f} dB")


@commands.command()
def budget(
    names: Annotated[list[str] | None, typer.Argument(metavar="NAME", help="Default: all networks.")] = None,
    as_json: options.Json = False,
    threads: options.Threads = None,
) -> None:
    """Check parameters and FLOPs against the challenge's limits."""
    need_lab("The budget check")
    from dataclasses import asdict

    from burstfuse.lab.budget import LIMITS, measure_budget
    from burstfuse.lab.networks import NETWORKS
    from burstfuse.restore.network import BEST_MODEL
    from burstfuse.runtime.progress import tracked

    budgets = [measure_budget(name) for name in tracked(names or [*NETWORKS, BEST_MODEL], "Counting")]
    if as_json:
        print(json.dumps(list(map(asdict, budgets)), indent=2))
        return
    rows = [
        [
            it.name,
            f"{it.parameters:,}",
            f"{it.flops / 1e9:,.1f}",
            *("within" if it.within[year] else "over" for year in LIMITS),
            f"{it.uncounted_in_network / 1e9:,.1f}",
            f"{it.uncounted_before_network / 1e9:,.1f}",
        ]
        for it in budgets
    ]
    show_table(["network", "parameters", "GFLOPs", *LIMITS, "missed by fvcore", "alignment and merge"], rows)
    show("FLOPs are fvcore's multiply-adds. The last two columns are estimates, in G operations.")
    if any(it.name == BEST_MODEL for it in budgets):
        show(f"The row for {BEST_MODEL} counts both passes.")
    for year, (parameters, flops) in LIMITS.items():
        show(f"The {year} limits are {parameters / 1e6:g} M parameters and {flops / 1e9:,g} GFLOPs.")


@commands.command()
def export(
    model: Annotated[str, typer.Argument(metavar="NAME|PATH", help="default, best, a checkpoint or a run's folder.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The .onnx file to write.")],
    size: options.Size = "768x1536",
    force: options.Force = False,
    threads: options.Threads = None,
) -> None:
    """Write a trained network as ONNX, checked against PyTorch."""
    need_lab("Export")
    from burstfuse.errors import OutputError
    from burstfuse.formats.write.target import check_writable, write_bytes

    if output.suffix.lower() != ".onnx":
        raise OutputError(f"{output} has no known format; end its name in .onnx.")
    check_writable(output, force=force)

    from burstfuse.lab.export import export_onnx
    from burstfuse.lab.weights import trained_network

    data, difference = export_onnx(*trained_network(model), options.size(size))
    write_bytes(output, data, force=force)
    show(f"Wrote {output} ({len(data) / 1e6:.1f} MB). It differs from PyTorch by at most {difference:.1e}.")


@commands.command()
def bench(
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to write. A comparison there resumes.")],
    names: Annotated[list[str] | None, typer.Argument(metavar="NAME", help="Default: all networks.")] = None,
    minutes: Annotated[float, typer.Option(help="Each network's training time.")] = 5,
    data: Folder = None,
    scenes: Scenes = None,
    size: Annotated[str, typer.Option(metavar="HxW", help="The scene size for latency and memory.")] = "768x1536",
    threads: options.Threads = None,
) -> None:
    """Train networks for equal time, and compare them."""
    need_lab("The comparison")
    from burstfuse.lab.bench import run_bench
    from burstfuse.lab.networks import NETWORKS

    chosen, shape = list(dict.fromkeys(names or NETWORKS)), options.size(size)
    entries, folder = run_bench(chosen, output, minutes=minutes, shape=shape, data=data, scenes=scenes or [])

    from burstfuse.lab.bench_report import COLUMNS, table_rows, write_report

    caption = (
        f"Measured after {minutes:g} min of training each, on {'the given' if data else 'simulated'} scenes. "
        f"Latency and memory are for {size} on {' and '.join(dict.fromkeys(it.device for it in entries))}. "
        "Short training favours small networks."
    )
    write_report(entries, folder, output, caption)
    show_table(COLUMNS, table_rows(entries))
    show(caption)
    show(f"Wrote table.md, plot.png and crops.png to {output}.")
