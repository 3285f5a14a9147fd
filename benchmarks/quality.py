"""Score bursts with a known answer: the reference frame alone, --fast, and the default.

    python benchmarks/quality.py FOLDER...

Each FOLDER holds NNN/*.dng and NNN-truth.tif, as `burstfuse simulate --preset wide` writes them. The reference is the
one that NNN.json names, or else frame 0. The score is PSNR after the mu-law (mu = 5000), with the truth's peak at 1.
"""

import json
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import tifffile

import burstfuse


def mu_psnr(result, truth):
    result, truth = (np.log1p(5000 * np.clip(image / truth.max(), 0, 1)) / np.log1p(5000) for image in (result, truth))
    return -10 * np.log10(np.mean((result - truth) ** 2, dtype=np.float64))


def score(truth_path):
    scene = truth_path.with_name(truth_path.name.removesuffix("-truth.tif"))
    facts = scene.with_suffix(".json")
    reference = json.loads(facts.read_text())["reference"] if facts.exists() else 0
    burst = burstfuse.read_burst(scene)
    images = (
        burstfuse.fuse(replace(burst, frames=(burst.frames[reference],)), fast=True),
        burstfuse.fuse(burst, reference=reference, fast=True),
        burstfuse.fuse(burst, reference=reference),
    )
    return [mu_psnr(image.linear_srgb(), tifffile.imread(truth_path)) for image in images]


def main():
    print("| Set | Scenes | One frame | `--fast` | Default | Least gain, `--fast` | Least further gain, default |")
    print("|---|---|---|---|---|---|---|")
    for folder in map(Path, sys.argv[1:]):
        scores = np.array([score(path) for path in sorted(folder.glob("*-truth.tif"))])
        figures = [*scores.mean(0), *np.diff(scores).min(0)]
        print(f"| {folder.name} | {len(scores)} | {' | '.join(f'{figure:.2f}' for figure in figures)} |", flush=True)


if __name__ == "__main__":
    main()
