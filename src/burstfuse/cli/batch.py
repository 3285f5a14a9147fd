"""The command that merges a whole card."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from burstfuse.cli import options
from burstfuse.cli.console import muted_decoders, show, tell
from burstfuse.cli.flags import with_flags
from burstfuse.cli.help import examples
from burstfuse.errors import InputError
from burstfuse.options import Finish, Format, Options
from burstfuse.runtime.limits import planning_for

commands = typer.Typer()


@commands.command(
    epilog=examples(
        "burstfuse batch /media/card -o merged --dry-run",
        "burstfuse batch /media/card -o merged --format jpg --no-singles",
        "burstfuse batch panorama -o merged --format tif --bits 16 --uniform",
    )
)
@with_flags
def batch(
    card: Annotated[Path, typer.Argument(metavar="DIR", help="A card, or any folder with frames in or below it.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to write. Finished bursts are skipped.")],
    kind: Annotated[Format, typer.Option("--format")] = "dng",
    frames: Annotated[int | None, typer.Option(min=1, max=1024, help="Count off bursts of this many files.")] = None,
    no_singles: Annotated[bool, typer.Option("--no-singles", help="Pass over lone frames.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List the bursts, and write nothing.")] = False,
    shard: Annotated[str, typer.Option(metavar="I/N", help="Do only the Ith of N shares, counted from 1.")] = "1/1",
    uniform: Annotated[
        bool, typer.Option("--uniform", help="One exposure, white balance and tone curve for all results.")
    ] = False,
    *,
    merging: Options,
    finish: Finish,
    report: options.Report = None,
    threads: options.Threads = None,
    wb: options.WhiteBalance = None,
    dark: options.Dark = None,
    flat: options.Flat = None,
    force: options.Force = False,
) -> None:
    """Find the bursts on a memory card, and merge each one."""
    from burstfuse.card.batch import Job, plan_jobs, run_jobs
    from burstfuse.card.overview import is_overview, write_overview
    from burstfuse.card.uniform import fit_uniform
    from burstfuse.core.burst import Burst
    from burstfuse.formats.inputs import frame_paths, read_burst, read_masters
    from burstfuse.formats.write.target import make_folder
    from burstfuse.pipeline import fuse
    from burstfuse.report.page import CARD_ZOOM_PX, merge_section

    gains = options.numbers("--wb", wb)
    finish.check_suits(kind)
    share = _share(shard)
    if dry_run and report:
        raise InputError(f"--dry-run writes nothing, so there would be no {report}; leave out --dry-run or --report.")
    with muted_decoders():
        jobs = plan_jobs(card, output, kind, frames=frames)
    calibration = {path.resolve() for it in (dark, flat) if it for path in frame_paths(it)}
    jobs = [job for job in jobs if not calibration or not calibration >= {path.resolve() for path in job.frames}]
    whole_card = [job for job in jobs if job.count > 1 or not no_singles]
    jobs = whole_card[share]
    todo = [job for job in jobs if force or not job.is_done]
    if dry_run:
        for job in jobs:
            show(f"{job.output}: {', '.join(path.name for path in job.frames)}")
        show(f"{len(jobs)} found, {len(jobs) - len(todo)} already done. Nothing was written.")
        return

    make_folder(output)
    options.check_report(report, force=force or bool(report and is_overview(report)))
    merging, sections, failures = options.preloaded(merging), {}, []
    with muted_decoders():
        masters = read_masters(dark, flat) if todo else None

    def read(paths: Sequence[Path], wb: Sequence[float] | None) -> Burst:
        burst = read_burst(paths, wb=wb)
        return masters.applied(burst) if masters else burst

    common = None
    if uniform and todo:
        with muted_decoders():
            common = fit_uniform(whole_card, read, gains, merging, finish)
    balance = common.wb if common else gains

    def develop(burst: Burst, job: Job) -> None:
        image = fuse(burst, merging)
        own, tones = common.applied(image, finish) if common else (finish, None)
        image.save(job.output, own, force=force, tone_map=tones)
        for note in image.analysis.notes:
            tell(f"note: {job.output.name}: {note}")
        show(f"Wrote {job.output} from {len(image.analysis.used)} of {job.count} frames.")
        if report:
            sections[job.output] = merge_section(job.output.name, burst, image, finish, tones, CARD_ZOOM_PX)

    with muted_decoders(), planning_for(merging.scale):
        for _, failure in run_jobs(todo, lambda paths: read(paths, balance), develop):
            if failure:
                tell(f"error: {failure}")
                failures.append(failure)
    summary = f"{len(todo) - len(failures)} merged, {len(jobs) - len(todo)} already done, {len(failures)} failed."
    if report:
        write_overview(report, output, summary, failures, sections, force=force)
    show(summary)
    raise typer.Exit(1 if failures else 0)


def _share(text: str) -> slice:
    match = re.fullmatch(r"([0-9]{1,6})/([0-9]{1,6})", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise InputError(f"--shard {text} is not I/N with I from 1 to N; for four machines, use 1/4 to 4/4.")
    return slice(int(match[1]) - 1, None, int(match[2]))
