"""Time `fuse` in a process of its own, once its kernels are loaded: python benchmarks/warm.py FRAMES RUNS"""

import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from timing import ENVIRONMENT, call

_SAMPLES_PER_S = 500


def _start(frames, runs, threads):
    """Return the process when it is warm."""
    variables = {"BURSTFUSE_THREADS": str(threads), "OPENBLAS_NUM_THREADS": "1", "OPENCV_FOR_THREADS_NUM": "1"}
    line = [sys.executable, "-u", __file__, frames, str(runs)]
    process = subprocess.Popen(line, env=ENVIRONMENT | variables, stdout=subprocess.PIPE)
    process.stdout.readline()
    return process


def seconds(frames, runs, threads):
    return statistics.median(map(float, _start(frames, runs, threads).communicate()[0].split()))


def gil_share(frames, runs):
    """Return the share of the time in which some thread holds the GIL, as py-spy samples it."""
    process, spy = _start(frames, runs, 1), Path(sys.executable).with_name("py-spy")
    with tempfile.NamedTemporaryFile("r") as stacks:
        options = "--gil", "--nonblocking", "--format", "raw", "--rate", str(_SAMPLES_PER_S), "--output", stacks.name
        subprocess.run([spy, "record", "--pid", str(process.pid), *options], capture_output=True)
        held = sum(int(line.split()[-1]) for line in stacks if "fuse (" in line or "_worker (" in line)
    return held / _SAMPLES_PER_S / sum(map(float, process.communicate()[0].split()))


if __name__ == "__main__":
    import burstfuse

    job = call(burstfuse.fuse, burstfuse.read_burst(sys.argv[1]))
    for _ in range(1 + int(sys.argv[2])):
        print(job().seconds)
