"""Time every network, and the whole pipeline, on an NVIDIA GPU: python benchmarks/gpu.py [networks] [pipeline]"""

import statistics
import sys

import torch
from timing import call, row, table

import burstfuse
from burstfuse.challenge.look import Look
from burstfuse.challenge.predict import predict_scene
from burstfuse.lab.examples import input_shape
from burstfuse.lab.networks import ALL, INT8, NETWORKS
from burstfuse.runtime.parallel import core_count
from burstfuse.simulate.dataset import SimulatedSet

SHAPE = 768, 1536


def median_ms(job, runs=9):
    """Two more runs come first, to load kernels."""
    return 1000 * statistics.median([call(job)().seconds for _ in range(2 + runs)][2:])


@torch.inference_mode()
def networks():
    table(f"One scene of 768x1536 that is on the {torch.cuda.get_device_name()}, ms", "network", "float32", "bfloat16")
    for name in [INT8, "best", *NETWORKS]:
        spec = ALL[name]
        module = spec.runner(spec.build().eval(), "cuda")
        inputs = torch.rand(input_shape(spec.reads, SHAPE), device="cuda").to(memory_format=torch.channels_last)
        times = []
        for is_narrow in (False, True):
            with torch.autocast("cuda", torch.bfloat16, is_narrow):
                times.append(median_ms(lambda: (module(inputs), torch.cuda.synchronize()), 5))  # noqa: B023
        row(name, *times)


def pipeline():
    table(f"From frames in memory, with {core_count()} cores, ms", "work", "--device cpu", "--device cuda")
    scene = SimulatedSet(preset="ntire", shape=SHAPE).burst(0).burst
    models = [burstfuse.load_model(device=device) for device in ("cpu", "cuda")]
    row("`predict`, 768x1536", *(median_ms(lambda it=it: predict_scene(scene, it, Look())) for it in models))
    row("`fuse`, 768x1536", *(median_ms(lambda it=it: burstfuse.fuse(scene, model=it)) for it in models))


if __name__ == "__main__":
    for part in (networks, pipeline):
        if part.__name__ in (sys.argv[1:] or [part.__name__]):
            part()
