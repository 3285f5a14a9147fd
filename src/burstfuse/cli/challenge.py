"""The challenge's commands that need no PyTorch."""

import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from burstfuse.cli import options
from burstfuse.cli.console import show, show_table, tell
from burstfuse.cli.flags import field_flag
from burstfuse.options import DEFAULT_MODEL, Options
from burstfuse.restore.models import chosen_network

commands = typer.Typer()


class Preset(StrEnum):
    ntire = "ntire"
    wide = "wide"
    varied = "varied"


@commands.command()
def simulate(
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to write.")],
    scenes: Annotated[
        list[Path] | None, typer.Argument(help="Photographs or HDR images, or folders of them. Default: procedural.")
    ] = None,
    preset: Annotated[
        Preset, typer.Option(help="The challenge's layout, DNG bursts of all kinds, or those with lenses and flaws.")
    ] = Preset.ntire,
    count: Annotated[int, typer.Option(min=1, max=100_000, help="The number of bursts.")] = 10,
    size: options.Size = "768x1536",
    seed: Annotated[int, typer.Option(min=0, help="The same seed gives the same files.")] = 0,
    force: options.Force = False,
    threads: options.Threads = None,
) -> None:
    """Simulate bursts with a known answer."""
    from burstfuse.simulate.dataset import SimulatedSet, find_scenes
    from burstfuse.simulate.files import save_set

    bursts = SimulatedSet(preset=preset, shape=options.size(size), seed=seed, scenes=find_scenes(scenes or []))
    save_set(bursts, count, output, force=force)
    show(f"Wrote {count} {'burst' if count == 1 else 'bursts'} to {output}.")


@commands.command()
def calibrate(
    pairs: Annotated[Path, typer.Argument(metavar="PAIRS_DIR", help="Scenes with their ground truth.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The .json file to write.")],
    force: options.Force = False,
    threads: options.Threads = None,
) -> None:
    """Fit the ground truth's gain, colours and tone curve."""
    from burstfuse.challenge.calibrate import fit_look
    from burstfuse.challenge.layout import find_pairs
    from burstfuse.formats.write.target import check_writable

    scenes = find_pairs(pairs)
    check_writable(output, pairs.glob("Scene-*"), force=force)
    look, error = fit_look(scenes)
    look.save(output, force=force)
    show(f"Wrote {output}. On flat areas it typically misses the ground truth by {error:.2f} of 255.")


@commands.command()
def predict(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Scenes in the challenge's layout.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="A folder, or a .zip file to submit.")],
    look: Annotated[Path | None, typer.Option(help="From burstfuse calibrate. Default: plain sRGB.")] = None,
    model: options.Model = DEFAULT_MODEL,
    device: options.OnDevice = None,
    threads: options.Threads = None,
    fast: options.Fast = False,
    best: Annotated[bool, field_flag("best")] = False,
    ensemble: Annotated[bool, typer.Option("--ensemble", help="Average over eight flips and transposes.")] = False,
    force: options.Force = False,
) -> None:
    """Turn a folder of scenes into results or a submission."""
    from burstfuse.challenge.layout import find_scenes
    from burstfuse.challenge.look import Look, load_look
    from burstfuse.challenge.predict import predict_scene, save_results

    scenes, fitted = find_scenes(folder), load_look(look) if look else Look()
    options.check_fast(merging := Options(model=model, device=device, fast=fast, best=best))
    network = chosen_network(merging)
    save_results(
        scenes, lambda burst: predict_scene(burst, network, fitted, ensemble=ensemble, best=best), output, force=force
    )
    has_own_look = network is not None and network.reads == "mosaics"
    if look and has_own_look:
        tell(f"note: {model} has learned its own look, so {look} was not used.")
    elif not look and not has_own_look:
        tell("note: Without --look the results are plain sRGB; fit the ground truth's look with burstfuse calibrate.")
    show(f"Wrote {len(scenes)} {'result' if len(scenes) == 1 else 'results'} to {output}.")


@commands.command()
def score(
    results: Annotated[Path, typer.Argument(metavar="RESULT_DIR", help="A folder or zip of Scene-NNN-out.tif.")],
    truth: Annotated[Path, typer.Argument(metavar="TRUTH_DIR", help="A folder of Scene-NNN-gt.tif.")],
    as_json: options.Json = False,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Also write the challenge's scores.txt.")
    ] = None,
    force: options.Force = False,
    threads: options.Threads = None,
) -> None:
    """Compute the challenge's PSNR and SSIM."""
    from dataclasses import asdict

    from burstfuse.challenge.score import mean_score, score_results
    from burstfuse.formats.write.target import check_writable, write_bytes

    if output:
        check_writable(output, [results, *results.glob("Scene-*"), *truth.glob("Scene-*")], force=force)
    scores = score_results(results, truth)
    mean = mean_score(scores)
    if output:
        write_bytes(output, f"PSNR:{mean.psnr:f}\nSSIM:{mean.ssim:f}\n".encode(), force=force)
    if as_json:
        means = {key: value for key, value in asdict(mean).items() if key != "name"}
        print(json.dumps({**means, "scenes": list(map(asdict, scores))}, indent=2))
    else:
        rows = [[it.name, f"{it.psnr:.3f}", f"{it.ssim:.5f}"] for it in (*scores, mean)]
        show_table(["scene", "PSNR", "SSIM"], rows)
