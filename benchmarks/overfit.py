"""Check that each full-size network can learn: overfit one 32x32 burst to above 35 dB.

    python benchmarks/overfit.py [NAME...]

Dropout and frame shuffling are off. It takes up to a few minutes a network on one core.
"""

import sys
import time

import torch

from burstfuse.core.colour import encode_srgb
from burstfuse.lab import losses
from burstfuse.lab.batches import Store, whole
from burstfuse.lab.examples import DISPLAY_MU, merged_example, mosaic_example
from burstfuse.lab.networks import NETWORKS
from burstfuse.lab.optimiser import build_optimiser
from burstfuse.lab.recipe import Optimiser
from burstfuse.simulate.dataset import SimulatedSet

TARGET_DB, MOST_STEPS = 35, 3000


def overfit(name):
    spec, simulation = NETWORKS[name], SimulatedSet(preset="ntire", shape=(32, 32), seed=1).burst(0)
    if spec.reads == "merge":
        example = merged_example(simulation.burst, simulation.camera_rgb, DISPLAY_MU)
    else:
        example = mosaic_example(simulation.burst, encode_srgb(simulation.camera_rgb))
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    batch = whole(Store(*(torch.from_numpy(part)[None] for part in example)), 0, device)
    torch.manual_seed(0)
    network = spec.build().to(device, memory_format=torch.channels_last).eval()
    optimiser = build_optimiser(network, Optimiser(betas=(0.9, 0.9)))
    scores = []
    while len(scores) < MOST_STEPS and not (scores and scores[-1] > TARGET_DB):
        optimiser.param_groups[0]["lr"] = 8e-4 * min(1, (len(scores) + 1) / 10)
        output = network(batch.inputs)
        scores.append(-losses.TERMS["psnr"](torch.sub(*losses.pictures(output.detach(), batch, spec.reads))).item())
        losses.batch_loss(output, batch, spec.reads, {"psnr": 1}).backward()
        optimiser.step()
        optimiser.zero_grad()
    return scores


def main():
    passed = True
    for name in sys.argv[1:] or NETWORKS:
        started = time.perf_counter()
        scores = overfit(name)
        seconds = time.perf_counter() - started
        print(f"{name}: {scores[0]:.1f} to {scores[-1]:.1f} dB in {len(scores)} steps, {seconds:.0f} s", flush=True)
        passed &= scores[-1] > TARGET_DB
    sys.exit(not passed)


if __name__ == "__main__":
    main()
