"""Run jobs in turn, and keep each one's median time and peak memory. Linux only; it needs GNU `time`."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

BURSTFUSE = Path(sys.executable).with_name("burstfuse")
ENVIRONMENT = os.environ | {"QT_QPA_PLATFORM": "offscreen"}  # HDRMerge would look for a display.


class Cost(NamedTuple):
    seconds: float
    megabytes: float = 0


def commands(*lines, **variables):
    """Return a job that runs whole processes, one after the other, in a new empty folder."""

    def job():
        with tempfile.TemporaryDirectory() as folder:
            started, peaks = time.perf_counter(), []
            for line in lines:
                words = ["time", "-f", "\n%M", *map(str, line)]
                done = subprocess.run(words, cwd=folder, env=ENVIRONMENT | variables, capture_output=True, text=True)
                if done.returncode:
                    sys.exit(done.stderr)
                peaks.append(int(done.stderr.split()[-1]) * 1024 / 1e6)
            return Cost(time.perf_counter() - started, max(peaks))

    return job


def burstfuse(*words, **variables):
    return commands([BURSTFUSE, *words], **variables)


def call(function, *arguments):
    def job():
        started = time.perf_counter()
        function(*arguments)
        return Cost(time.perf_counter() - started)

    return job


def in_turn(jobs, runs):
    """Return each named job's cost. All run once a round, so that a busy moment slows them alike."""
    rounds = [[job() for job in jobs.values()] for _ in range(runs)]
    return {
        name: Cost(statistics.median(it.seconds for it in costs), max(it.megabytes for it in costs))
        for name, costs in zip(jobs, zip(*rounds, strict=True), strict=True)
    }


def table(title, *columns):
    print(f"\n### {title}\n")
    row(*columns)
    print("|---" * len(columns) + "|")


def row(*cells):
    print("|", " | ".join(f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells), "|", flush=True)
