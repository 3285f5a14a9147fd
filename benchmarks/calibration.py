"""How close the estimates of noise and exposure come, on 64 simulated bursts of 384x384.

python benchmarks/calibration.py [SCENES] [--seed N]
"""

import argparse
from pathlib import Path

import numpy as np
from timing import row, table

from burstfuse import analyse
from burstfuse.simulate.dataset import PRESETS, SimulatedSet, find_scenes


def errors(preset, number, seed, scenes):
    """Return the error in the noise's deviation at the scene's median level, and that in each frame's exposure."""
    bursts = SimulatedSet(preset=preset, shape=(384, 384), seed=seed, scenes=scenes, procedural=0.12)
    simulation, sensor = bursts.burst(number), PRESETS[preset](np.random.default_rng([seed, number])).sensor
    analysis, level = analyse(simulation.burst), min(np.median(simulation.camera_rgb), sensor.clip)
    noise = analysis.frames[analysis.reference].sensor.noise.variance(level) / sensor.noise.variance(level)
    exposures = [analysis.frames[index].exposure / simulation.exposures[index] for index in analysis.used]
    return abs(noise**0.5 - 1), np.abs(np.subtract(exposures, 1))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenes", nargs="*", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    scenes = find_scenes(args.scenes)
    noise, exposures = zip(
        *(errors(it, n, args.seed, scenes) for it in ("ntire", "wide") for n in range(32)), strict=True
    )
    table("Calibration", "Estimate", "Median error", "Worst", "Beyond the aim")
    for name, found, aim in (("Exposure", np.concatenate(exposures), 0.01), ("Noise", np.array(noise), 0.15)):
        row(
            name,
            f"{np.median(found):.2%}",
            f"{found.max():.1%}",
            f"{(found > aim).sum()} of {len(found)} over {aim:.0%}",
        )


if __name__ == "__main__":
    main()
