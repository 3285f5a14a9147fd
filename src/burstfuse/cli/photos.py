"""The photographer's commands."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from burstfuse.cli import options
from burstfuse.cli.console import muted_decoders, show, show_table, tell
from burstfuse.cli.flags import with_flags
from burstfuse.cli.help import examples
from burstfuse.cli.options import numbers
from burstfuse.options import Finish, Options
from burstfuse.runtime.limits import planning_for
from burstfuse.runtime.parallel import start_beside

if TYPE_CHECKING:
    from burstfuse.core.burst import Burst

commands = typer.Typer()


@commands.command(
    epilog=examples(
        "burstfuse merge DSC_041[2-4].NEF -o church.dng",
        "burstfuse merge frames -o out.jpg --exposure 0.5 --report out.html",
    )
)
@with_flags
def merge(
    inputs: options.Inputs,
    output: Annotated[Path, typer.Option("--output", "-o", help="A .dng, .exr, .tif, .jpg or .png file.")],
    merging: Options,
    finish: Finish,
    report: options.Report = None,
    threads: options.Threads = None,
    force: options.Force = False,
    cfa: options.Cfa = None,
    black: options.Black = None,
    white: options.White = None,
    exposures: options.Exposures = None,
    wb: options.WhiteBalance = None,
    dark: options.Dark = None,
    flat: options.Flat = None,
) -> None:
    """Merge a burst into one image."""
    from burstfuse.formats.inputs import frame_paths
    from burstfuse.formats.write.target import check_target

    paths = frame_paths(inputs)
    calibration = [path for it in (dark, flat) if it for path in frame_paths(it)]
    finish.check_suits(check_target(output, paths + calibration, force=force))
    options.check_report(report, force=force)
    merging = options.preloaded(merging)
    with planning_for(merging.scale):
        burst = _read(paths, cfa, black, white, exposures, wb, dark, flat)

    from burstfuse.pipeline import fuse

    image = fuse(burst, merging)
    image.save(output, finish, force=force)
    if report:
        from burstfuse.report.page import merge_section, write_report

        write_report(report, [merge_section(output.name, burst, image, finish)], force=force)
    for note in image.analysis.notes:
        tell(f"note: {note}")
    used = image.analysis.used
    show(
        f"Wrote {output} from {len(used)} of {len(burst.frames)} frames; the reference is {burst.frames[used[0]].name}."
    )


@commands.command()
def inspect(
    inputs: options.Inputs,
    as_json: options.Json = False,
    reference: options.Reference = None,
    cfa: options.Cfa = None,
    black: options.Black = None,
    white: options.White = None,
    exposures: options.Exposures = None,
    wb: options.WhiteBalance = None,
    threads: options.Threads = None,
) -> None:
    """Show what is read, estimated and chosen for each frame."""
    burst = _read(inputs, cfa, black, white, exposures, wb)

    from burstfuse.analysis.steps import analyse
    from burstfuse.report.summary import COLUMNS, describe, headline, table_rows

    facts = describe(analyse(burst, reference=reference))
    if as_json:
        print(json.dumps(facts, indent=2))
        return
    for line in headline(facts):
        show(line)
    show_table(COLUMNS, table_rows(facts))
    for note in facts["notes"]:
        tell(f"note: {note}")


@commands.command()
def demo(
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to write.")] = Path("burstfuse-demo"),
    force: options.Force = False,
    threads: options.Threads = None,
) -> None:
    """Simulate a burst, merge it, and draw the before and after."""
    from burstfuse.cli.demo import run_demo

    picture = run_demo(output, force=force)
    show(f"Wrote {picture}. The burst is in {output / 'frames'}, and its merge in {output / 'merged.dng'}.")


def _read(
    inputs: list[Path],
    cfa: str | None,
    black: str | None,
    white: str | None,
    exposures: str | None,
    wb: str | None,
    dark: Path | None = None,
    flat: Path | None = None,
) -> Burst:
    from burstfuse.formats.inputs import read_burst

    # Loading the compiler takes as long as decoding, and decoding leaves the interpreter free.
    start_beside(_load_kernels)
    with muted_decoders():
        return read_burst(
            inputs,
            cfa=cfa,
            black=numbers("--black", black),
            white=numbers("--white", white),
            exposures=numbers("--exposures", exposures),
            wb=numbers("--wb", wb),
            dark=dark,
            flat=flat,
        )


def _load_kernels() -> None:
    import burstfuse.pipeline
    import burstfuse.restore.shipped  # noqa: F401
    from burstfuse.runtime.jit import load_cached

    load_cached()
