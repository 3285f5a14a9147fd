"""Read, fuse and save a burst from Python, first cold and then warm, and print each stage's seconds as JSON.

python benchmarks/stages.py FOLDER OUTPUT [--fast]
"""

import json
import sys
import time
from itertools import pairwise

import burstfuse
from burstfuse.runtime.progress import Listener, listening


class Starts(Listener):
    def __init__(self):
        self.times = {}

    def advance(self, stage, done, total):
        self.times.setdefault(stage, time.perf_counter())


def stages(folder, output, fast):
    started = time.perf_counter()
    read_burst, fuse = burstfuse.read_burst, burstfuse.fuse
    imported = time.perf_counter()
    burst = read_burst(folder)
    read = time.perf_counter()
    with listening(starts := Starts()):
        image = fuse(burst, fast=fast)
    fused = time.perf_counter()
    image.save(output, force=True)
    times = started, imported, read, starts.times["Merging"], fused, time.perf_counter()
    return [end - start for start, end in pairwise(times)]


if __name__ == "__main__":
    print(json.dumps([stages(*sys.argv[1:3], "--fast" in sys.argv) for _ in ("cold", "warm")]))
