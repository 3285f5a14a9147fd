"""A merge that the Lua script has asked for. The two talk through files, so no frame's name passes through a shell.

- JOB lists the frames, each ended by a zero byte. Removing it cancels the merge.
- JOB.status holds fields that are ended likewise: "working" and the per cent that is done; "failed" and the reason; or
  "done", the DNG and any notes.
"""

import os
from contextlib import suppress
from itertools import count
from pathlib import Path

from burstfuse.card.gauge import Gauge
from burstfuse.card.naming import result_name
from burstfuse.card.shots import Shot, read_shot
from burstfuse.errors import BurstfuseError, Cancelled, InputError
from burstfuse.formats.inputs import read_burst
from burstfuse.formats.read.paths import RAW_SUFFIXES, natural_key
from burstfuse.formats.write.target import check_writable, write_bytes
from burstfuse.pipeline import fuse
from burstfuse.runtime.progress import listening

_STEP = 0.02  # Of the progress bar.


def run_job(job: Path) -> None:
    try:
        listed = job.read_bytes()
    except OSError as error:
        raise InputError(f"{job} cannot be read ({error.strerror}); start the merge from darktable.") from error
    try:
        with suppress(Cancelled), listening(_Reporter(job)):
            _report(job, "done", *_merge([Path(os.fsdecode(it)) for it in listed.split(b"\0") if it]))
    except BurstfuseError as error:
        _report(job, "failed", str(error))


def _merge(paths: list[Path]) -> list[str]:
    """Return the DNG's path, and then the notes."""
    # A camera that also saves JPEGs has them selected with their RAW files. A duplicate in darktable is the same file.
    paths = [it for it in paths if it.suffix.lower() in RAW_SUFFIXES] or paths
    found = {path: read_shot(path) for path in sorted(set(paths), key=natural_key)}
    # An earlier merge is selected with its group.
    shots = [it for it in found.values() if it] or [Shot(path=path) for path in found]
    if not shots:
        raise InputError("No image is selected; select the frames of one burst.")
    if all(shot.time for shot in shots):
        shots.sort(key=lambda shot: shot.time or 0)
    names = (shots[0].path.with_name(result_name(shots, "dng", copy)) for copy in count(1))
    output = next(name for name in names if not os.path.lexists(name))
    check_writable(output, force=False)
    image = fuse(read_burst([shot.path for shot in shots]))
    image.save(output)
    return [str(output), *image.analysis.notes]


def _report(job: Path, *fields: str) -> None:
    write_bytes(job.with_name(job.name + ".status"), b"".join(os.fsencode(it) + b"\0" for it in fields), force=True)


class _Reporter(Gauge):
    def __init__(self, job: Path) -> None:
        super().__init__(lambda: not job.exists())
        self._job, self._reported = job, 0.0

    def advance(self, stage: str, done: int, total: int) -> None:
        super().advance(stage, done, total)
        if self.share >= self._reported + _STEP:
            self._reported = self.share
            with suppress(BurstfuseError):  # Windows cannot replace a file while darktable is reading it.
                _report(self._job, "working", str(round(100 * self.share)))
