"""The commands of the lab extra."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from burstfuse.cli import options
from burstfuse.cli.console import show, show_table, tell
from burstfuse.restore.models import need_lab

if TYPE_CHECKING:
    from burstfuse.lab.train import Report

commands = typer.Typer()

Folder = Annotated[Path | None, typer.Option("--data", help="Train on scenes in the challenge's layout.")]
Scenes = Annotated[list[Path] | None, typer.Option(help="Simulate bursts of these images or folders. Repeatable.")]
OwnNetwork = Annotated[
    str | None,
    typer.Option("--network", metavar="FILE.py:NAME", help="Your own network's code. Or MODULE:NAME, or its recipe."),
]
Weights = Annotated[str, typer.Argument(metavar="NAME|PATH", help="default, best, a checkpoint, a run or a .pth file.")]


@commands.command()
def train(
    recipe: Annotated[str, typer.Argument(help="A TOML file, a built-in recipe's name, or FILE.py:NAME.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The run's folder. A run that is there resumes.")],
    data: Folder = None,
    scenes: Scenes = None,
    minutes: Annotated[float | None, typer.Option(help="The time budget, in place of the recipe's.")] = None,
    steps: Annotated[int | None, typer.Option(help="The number of steps, in place of the recipe's.")] = None,
    start_from: Annotated[str | None, typer.Option(metavar="NAME|PATH", help="Fine-tune these weights.")] = None,
    network: Annotated[str | None, typer.Option(metavar="FILE.py:NAME", help="In place of the recipe's.")] = None,
    validation: Annotated[
        str | None, typer.Option(metavar="N|280-299|DIR", help="Hold out the first N scenes, these, or that folder.")
    ] = None,
    threads: options.Threads = None,
) -> None:
    """Train a network from a recipe."""
    need_lab("Training")
    from burstfuse.lab.recipe import load_recipe

    changes: dict[str, Any] = {"minutes": minutes, "steps": steps, "start_from": start_from, "network": network}
    settings = load_recipe(recipe, **changes, folder=data, scenes=scenes, validation=validation)

    from burstfuse.lab.checkpoint import BEST_FILE_NAME
    from burstfuse.lab.train import train

    show(f"The weights are in {train(settings, output, _show_report)}.")
    if (best := output / BEST_FILE_NAME).exists():
        show(f"Those that validated best are in {best}.")


def _show_report(it: Report) -> None:
    show(f"Step {it.step}, {it.seconds / 60:.1f} min: loss {it.loss:.4g}, validation {it.psnr_db:.2f} dB")


@commands.command()
def budget(
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="NAME|PATH", help="Networks, FILE.py:NAME, recipes, runs or weights. Default: all."),
    ] = None,
    network: OwnNetwork = None,
    ensemble: Annotated[bool, typer.Option("--ensemble", help="Count what predict --ensemble runs.")] = False,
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

    chosen = tracked(names or ([network] if network else [*NETWORKS, BEST_MODEL]), "Counting")
    budgets = [measure_budget(name, network=network, ensemble=ensemble) for name in chosen]
    if as_json:
        print(json.dumps(list(map(asdict, budgets)), indent=2))
        return
    rows = [
        [
            it.name,
            f"{it.parameters:,}",
            f"{it.flops / 1e9:,.1f}",
            *("within" if it.within[year] else "over" for year in LIMITS),
            "unknown" if it.uncounted_in_network is None else f"{it.uncounted_in_network / 1e9:,.1f}",
            f"{it.uncounted_before_network / 1e9:,.1f}",
        ]
        for it in budgets
    ]
    show_table(["network", "parameters", "GFLOPs", *LIMITS, "missed by fvcore", "alignment and merge"], rows)
    show("FLOPs are fvcore's multiply-adds. The last two columns are estimates, in G operations.")
    for it in budgets:
        if it.passes > 1:
            show(f"The row for {it.name} counts both passes.")
        if it.uncounted_in_network is None:
            show(f"The row for {it.name} is counted from its graph, by fvcore's rules.")
    if ensemble:
        show("Each network is counted eight times, as --ensemble runs it.")
    for year, (parameters, flops) in LIMITS.items():
        show(f"The {year} limits are {parameters / 1e6:g} M parameters and {flops / 1e9:,g} GFLOPs.")


@commands.command()
def export(
    model: Weights,
    output: Annotated[Path, typer.Option("--output", "-o", help="The .onnx file to write.")],
    network: OwnNetwork = None,
    size: options.Size = "768x1536",
    force: options.Force = False,
    threads: options.Threads = None,
) -> None:
    """Write a trained network as ONNX, checked against PyTorch."""
    need_lab("Export")
    from burstfuse.errors import OutputError
    from burstfuse.formats.write.target import check_writable, write_bytes

    if output.suffix.lower() != ".onnx":
        raise OutputError(f"{output} has no known format; end its name in .onnx, or use burstfuse package for a .pth.")
    check_writable(output, force=force)

    from burstfuse.lab.export import export_onnx
    from burstfuse.lab.weights import trained_network

    data, agreement_db = export_onnx(*trained_network(model, network=network), options.size(size))
    write_bytes(output, data, force=force)
    show(f"Wrote {output} ({len(data) / 1e6:.1f} MB). Its picture agrees with PyTorch's to {agreement_db:.1f} dB.")


@commands.command()
def package(
    model: Weights,
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to write, such as the kit's own.")],
    network: OwnNetwork = None,
    look: Annotated[Path | None, typer.Option(help="From burstfuse calibrate. Default: plain sRGB.")] = None,
    best: Annotated[bool, typer.Option("--best", help="Add the second pass.")] = False,
    force: options.Force = False,
    threads: options.Threads = None,
) -> None:
    """Write the code submission: a module and its .pth file."""
    need_lab("The code submission")
    from burstfuse.challenge.look import load_look
    from burstfuse.lab.kit_merge import LOOK
    from burstfuse.lab.package import MODULE, WEIGHTS, submission_files, write_files

    files = submission_files(model, network=network, look=load_look(look) if look else None, best=best)
    write_files(files, output, force=force)
    if MODULE / LOOK in files:
        tell("note: The module needs burstfuse[lab] installed, for the alignment and merge, which fvcore cannot count.")
        if not look:
            tell("note: Without --look the results are plain sRGB; fit the truth's look with burstfuse calibrate.")
    show(f"Wrote {output / MODULE} and {output / WEIGHTS}. In test_demo.py, load that file, and import:")
    show(f"from {'.'.join(MODULE.parts)} import Model as My_model")


@commands.command()
def bench(
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to write. A comparison there resumes.")],
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="NAME", help="Networks, FILE.py:NAME, recipes, shipped or best. Default: all ours."),
    ] = None,
    minutes: Annotated[float, typer.Option(help="Each network's training time.")] = 5,
    cpu_time: Annotated[bool, typer.Option("--cpu-time", help="Count CPU time, for a busy machine.")] = False,
    data: Folder = None,
    scenes: Scenes = None,
    size: Annotated[str, typer.Option(metavar="HxW", help="The scene size for latency and memory.")] = "768x1536",
    threads: options.Threads = None,
) -> None:
    """Train networks for equal time, and compare them."""
    need_lab("The comparison")
    from burstfuse.lab.bench import SHIPPED_ROWS, Conditions, run_bench
    from burstfuse.lab.networks import NETWORKS

    conditions = Conditions(minutes=minutes, shape=options.size(size), clock="cpu" if cpu_time else "wall")
    chosen = list(dict.fromkeys(names or [*SHIPPED_ROWS, *NETWORKS]))
    entries, folder = run_bench(chosen, output, conditions, data=data, scenes=scenes or [])

    from burstfuse.lab.bench_report import COLUMNS, table_rows, write_report

    caption = (
        f"Measured after {minutes:g} min of training each, on {'the given' if data else 'simulated'} scenes. "
        f"Latency and memory are for {size} on {' and '.join(dict.fromkeys(it.device for it in entries))}. "
        f"{'Times are CPU time. ' * cpu_time}Short training favours small networks."
    )
    if any(it.steps is None for it in entries):
        caption += " Rows without steps have the shipped weights, which were trained for far longer."
    write_report(entries, folder, output, caption)
    show_table(COLUMNS, table_rows(entries))
    show(caption)
    show(f"Wrote table.md, plot.png and crops.png to {output}.")
