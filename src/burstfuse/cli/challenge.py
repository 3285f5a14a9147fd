"""The challenge's commands that need no PyTorch."""

import json
from dataclasses import asdict, replace
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from burstfuse.cli import options
from burstfuse.cli.console import show, show_table, tell
from burstfuse.cli.flags import field_flag, spelt_as_flag
from burstfuse.cli.lab import OwnNetwork
from burstfuse.errors import InputError, OutputError
from burstfuse.options import DEFAULT_MODEL, Options
from burstfuse.restore.models import chosen_network, load_model

if TYPE_CHECKING:
    from burstfuse.simulate.controls import Controls

commands = typer.Typer()


class Preset(StrEnum):
    ntire = "ntire"
    wide = "wide"
    varied = "varied"
    detailed = "detailed"


def _control(text: str, metavar: str = "X|LOW..HIGH") -> Any:
    return typer.Option(metavar=metavar, help=f"ntire: {text}")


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
    match: Annotated[Path | None, _control("measure all that follows from these scenes.", "DIR")] = None,
    ratios: Annotated[str | None, _control("two exposures over the short one, such as 4,16.", "MIDDLE,LONG")] = None,
    shot_noise: Annotated[str | None, _control("the variance for each unit of signal.")] = None,
    read_noise: Annotated[str | None, _control("the standard deviation without light.")] = None,
    shift: Annotated[str | None, _control("the most that a frame moves, in pixels.")] = None,
    rotation: Annotated[str | None, _control("the most that it turns, in degrees.")] = None,
    blur: Annotated[str | None, _control("the longest shake, in pixels.")] = None,
    brightness: Annotated[str | None, _control("the highlights' signal in a short frame.")] = None,
    look: Annotated[Path | None, _control("the truth's tone curve, from burstfuse calibrate.", "FILE")] = None,
    gamma: Annotated[float | None, _control("or a plain power, such as 2.2. Default: sRGB.", "X")] = None,
    unclipped: Annotated[bool | None, typer.Option("--unclipped/--clipped", help="ntire: let frames pass 1.")] = None,
    negative: Annotated[bool | None, typer.Option(help="ntire: keep the noise that falls below 0.")] = None,
    force: options.Force = False,
    threads: options.Threads = None,
) -> None:
    """Simulate bursts with a known answer."""
    from burstfuse.challenge.look import Look, load_look
    from burstfuse.simulate.controls import Controls
    from burstfuse.simulate.dataset import SimulatedSet, find_scenes
    from burstfuse.simulate.files import save_set
    from burstfuse.simulate.matching import measure_controls

    if look and gamma is not None:
        raise InputError("--look and --gamma both set the tone curve; leave out one of them.")
    if match and match.resolve() == output.resolve():
        raise OutputError(f"{output} holds the scenes to match; choose another folder to write.")
    spans = {"shot_noise": shot_noise, "read_noise": read_noise, "shift": shift, "rotation": rotation, "blur": blur}
    given: dict[str, Any] = {name: _span(name, text) for name, text in (spans | {"brightness": brightness}).items()}
    given |= {
        "ratios": ratios and tuple(_span("ratios", text) for text in ratios.split(",")),
        "look": load_look(look) if look else None if gamma is None else Look.of_gamma(gamma),
        "unclipped": unclipped,
        "negative": negative,
    }
    given = {name: value for name, value in given.items() if value is not None}
    images, controls = find_scenes(scenes or []), Controls(**given)
    bursts = SimulatedSet(preset=preset, shape=options.size(size), seed=seed, scenes=images, controls=controls)
    if match:
        measured = measure_controls(match)
        bursts = replace(bursts, controls=replace(measured, **given))
        show(f"Measured: {_as_flags(measured)}")
        if not (measured.look or controls.look):
            tell(f"note: {match} has no ground truth to take a tone curve from, so the truth is sRGB.")
    save_set(bursts, count, output, force=force)
    show(f"Wrote {count} {'burst' if count == 1 else 'bursts'} to {output}.")


def _span(name: str, text: str | None) -> tuple[float, ...] | None:
    """Parse a number or a range.

    >>> _span("shift", "2..4.5")
    (2.0, 4.5)
    """
    try:
        return None if text is None else tuple(map(float, text.split("..")))
    except ValueError as error:
        raise InputError(f"{spelt_as_flag(name, text)} is no number or range; write it as 4 or 3..4.5.") from error


def _as_flags(controls: Controls) -> str:
    from burstfuse.simulate.controls import LIMITS

    spans = {name: getattr(controls, name) if name == "ratios" else [getattr(controls, name)] for name in LIMITS}
    flags = [spelt_as_flag(name, ",".join(f"{low:g}..{high:g}" for low, high in it)) for name, it in spans.items()]
    return " ".join(flags + [f"--{name}" for name in ("unclipped", "negative") if getattr(controls, name)])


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
    model: Annotated[
        str, typer.Option(metavar="NAME|PATH", help="default, a checkpoint, a run's folder, a .pth or an .onnx file.")
    ] = DEFAULT_MODEL,
    code: OwnNetwork = None,
    bgr: Annotated[bool, typer.Option("--bgr", help="Your network gives BGR, as if trained in the kit.")] = False,
    device: options.OnDevice = None,
    threads: options.Threads = None,
    fast: options.Fast = False,
    best: Annotated[bool, field_flag("best")] = False,
    ensemble: Annotated[bool, typer.Option("--ensemble", help="Average over eight flips and transposes.")] = False,
    as_float: Annotated[bool, typer.Option("--float", help="Write float32, which the 2025 scorer misreads.")] = False,
    force: options.Force = False,
) -> None:
    """Turn a folder of scenes into results or a submission."""
    from burstfuse.challenge.layout import find_scenes
    from burstfuse.challenge.look import Look, load_look
    from burstfuse.challenge.predict import from_bgr, predict_scene, save_results

    scenes, fitted = find_scenes(folder), load_look(look) if look else Look()
    options.check_fast(merging := Options(model=model, device=device, fast=fast, best=best))
    network = load_model(model, device=device, network=code) if code else chosen_network(merging)
    network = from_bgr(network) if bgr else network
    answer = partial(predict_scene, network=network, look=fitted, ensemble=ensemble, best=best, as_float=as_float)
    save_results(scenes, answer, output, force=force)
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
    as_float: Annotated[bool, typer.Option("--float", help="Take float or 16-bit results too.")] = False,
    border: Annotated[int, typer.Option(min=0, metavar="PX", help="Leave out this much on every side.")] = 0,
    mu: Annotated[float | None, typer.Option(metavar="X", help="Add the PSNR after a mu-law, usually 5000.")] = None,
    force: options.Force = False,
    threads: options.Threads = None,
) -> None:
    """Compute the challenge's PSNR and SSIM."""
    from burstfuse.challenge.score import Rules, mean_score, score_results, scores_text
    from burstfuse.formats.write.target import check_writable, write_bytes

    if output:
        inputs = [
            path for top in (results, truth) for pattern in ("Scene-*", "*/Scene-*") for path in top.glob(pattern)
        ]
        check_writable(output, [results, *inputs], force=force)
    scores, notes = score_results(results, truth, Rules(any_depth=as_float, border_px=border, mu=mu))
    mean = mean_score(scores)
    for note in notes:
        tell(f"note: {note}")
    if output:
        write_bytes(output, scores_text(mean).encode(), force=force)
    if as_json:
        *each, means = ({key: it for key, it in asdict(one).items() if it is not None} for one in (*scores, mean))
        del means["name"]
        print(json.dumps({**means, "scenes": each}, indent=2))
    else:
        rows = [
            [it.name, f"{it.psnr:.3f}", f"{it.ssim:.5f}", *([f"{it.mu_psnr:.3f}"] if mu else [])]
            for it in (*scores, mean)
        ]
        show_table(["scene", "PSNR", "SSIM", *(["mu-law PSNR"] if mu else [])], rows)
