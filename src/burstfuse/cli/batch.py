"""The command that merges a whole card."""

import re
from pathlib import Path
from typing import Annotated, Literal

import typer

from burstfuse.cli import options
from burstfuse.cli.console import muted_decoders, show, tell
from burstfuse.errors import InputError
from burstfuse.settings import Finish, check_strengths

commands = typer.Typer()


@commands.command()
def batch(
    card: Annotated[Path, typer.Argument(metavar="DIR", help="A card, or any folder with RAW files in or below it.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to write. Finished bursts are skipped.")],
    kind: Annotated[Literal["dng", "exr", "tif", "jpg", "png"], typer.Option("--format")] = "dng",
    frames: Annotated[int | None, typer.Option(min=1, max=64, help="Count off bursts of this many files.")] = None,
    no_singles: Annotated[bool, typer.Option("--no-singles", help="Pass over lone frames.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List the bursts, and write nothing.")] = False,
    shard: Annotated[str, typer.Option(metavar="I/N", help="Do only the Ith of N shares, counted from 1.")] = "1/1",
    fast: options.Fast = False,
    dng: options.Dng = "linear",
    ultrahdr: options.UltraHdr = False,
    report: options.Report = None,
    exposure: options.Exposure = 0,
    denoise: options.Denoise = 1,
    deghost: options.Deghost = 1,
    tone: options.Tone = 1,
    no_align: options.NoAlign = False,
    model: options.Model = "default",
    device: options.OnDevice = None,
    threads: options.Threads = None,
    wb: options.WhiteBalance = None,
    force: options.Force = False,
) -> None:
    """Find the bursts on a memory card, and merge each one."""
    from burstfuse.burst import Burst
    from burstfuse.card.batch import Job, plan_jobs, run_jobs
    from burstfuse.card.overview import is_overview, write_overview
    from burstfuse.pipeline import fuse
    from burstfuse.read import read_burst
    from burstfuse.report import merge_section
    from burstfuse.write.target import make_folder

    finish, gains = Finish(exposure_ev=exposure, tone=tone, dng=dng, ultrahdr=ultrahdr), options.numbers("--wb", wb)
    options.check_finish(finish, kind)
    check_strengths(denoise, deghost)
    share = _share(shard)
    if dry_run and report:
        raise InputError(f"--dry-run writes nothing, so there would be no {report}; leave out --dry-run or --report.")
    with muted_decoders():
        jobs = plan_jobs(card, output, kind, frames=frames)
    jobs = [job for job in jobs if job.count > 1 or not no_singles][share]
    todo = [job for job in jobs if force or not job.is_done]
    if dry_run:
        for job in jobs:
            show(f"{job.output}: {', '.join(path.name for path in job.frames)}")
        show(f"{len(jobs)} found, {len(jobs) - len(todo)} already done. Nothing was written.")
        return

    make_folder(output)
    options.check_report(report, force=force or bool(report and is_overview(report)))
    network, sections, failures = options.chosen_network(model, device, fast=fast), {}, []

    def develop(burst: Burst, job: Job) -> None:
        image = fuse(burst, fast=fast, model=network, denoise=denoise, deghost=deghost, align=not no_align)
        image.save(job.output, finish, force=force)
        for note in image.analysis.notes:
            tell(f"note: {job.output.name}: {note}")
        show(f"Wrote {job.output} from {len(image.analysis.sources())} of {job.count} frames.")
        if report:
            sections[job.output] = merge_section(job.output.name, image, finish)

    with muted_decoders():
        for _, failure in run_jobs(todo, lambda paths: read_burst(paths, wb=gains), develop):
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
