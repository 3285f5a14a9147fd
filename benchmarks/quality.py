"""Score bursts with a known answer: HDRMerge, the reference frame alone, --fast, the default and --best.

    python benchmarks/quality.py FOLDER...

Each FOLDER holds NNN/*.dng and NNN-truth.tif, as `burstfuse simulate --preset wide` writes them. The reference is the
one that NNN.json names, or else frame 0. The score is PSNR after the mu-law (mu = 5000), with the truth's peak at 1.
Where there is an NNN-truth-x2.tif, --scale 2 is scored against it. It needs Debian's hdrmerge.
"""

import json
import subprocess
import sys
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import tifffile
from targets import hdrmerge
from timing import ENVIRONMENT, row, table

import burstfuse


def mu_law(image, truth):
    return (np.log1p(5000 * np.clip(image / truth.max(), 0, 1)) / np.log1p(5000)).astype(np.float32)


def mu_psnr(result, truth):
    return -10 * np.log10(np.mean((mu_law(result, truth) - mu_law(truth, truth)) ** 2, dtype=np.float64))


def peer_score(scene, burst, truth):
    """Restore HDRMerge's mosaic as --fast would. It chooses its own framing and level, so fit those to the truth."""
    with tempfile.TemporaryDirectory() as folder:
        line = [*hdrmerge(sorted(scene.resolve().glob("*.dng"))), "--no-crop", "-b", "32"]
        subprocess.run(line, cwd=folder, env=ENVIRONMENT, check=True, capture_output=True)
        if not (merged := Path(folder, "peer.dng")).exists():  # It exits with 0 on frames that it cannot read.
            return np.nan
        with tifffile.TiffFile(merged) as file:
            mosaic = file.pages[0].pages[0]
            black, white = np.mean(mosaic.tags["BlackLevel"].value).item(), mosaic.tags["WhiteLevel"].value
            samples, frame = (mosaic.asarray()[None] - black) / (white - black), burst.frames[0]
    frame = replace(frame, samples=samples, black_dn=0 * frame.black_dn, white_dn=1.0)
    images = [burstfuse.fuse(replace(burst, frames=(frame,)), fast=True).linear_srgb()]
    images[0] *= np.median(truth) / np.median(images[0])
    with suppress(cv2.error):  # The fit did not converge.
        greys = (mu_law(image, truth).mean(2) for image in (truth, images[0]))
        _, warp = cv2.findTransformECC(*greys, np.eye(3, dtype=np.float32), cv2.MOTION_HOMOGRAPHY)
        flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
        images.append(cv2.warpPerspective(images[0], warp, truth.shape[1::-1], None, flags, cv2.BORDER_REPLICATE))
    return max(mu_psnr(image, truth) for image in images)


def score(truth_path):
    scene = truth_path.with_name(truth_path.name.removesuffix("-truth.tif"))
    facts = scene.with_suffix(".json")
    reference = json.loads(facts.read_text())["reference"] if facts.exists() else 0
    burst = burstfuse.read_burst(scene)
    images = (
        burstfuse.fuse(replace(burst, frames=(burst.frames[reference],)), fast=True),
        burstfuse.fuse(burst, reference=reference, fast=True),
        burstfuse.fuse(burst, reference=reference),
        burstfuse.fuse(burst, reference=reference, best=True),
    )
    truth = tifffile.imread(truth_path)
    doubled, fine_path = np.nan, scene.with_name(f"{scene.name}-truth-x2.tif")
    if fine_path.exists():
        doubled = mu_psnr(burstfuse.fuse(burst, reference=reference, scale=2).linear_srgb(), tifffile.imread(fine_path))
    return [peer_score(scene, burst, truth), *(mu_psnr(image.linear_srgb(), truth) for image in images), doubled]


def main():
    gains = "Least gain, `--fast`", "Least further gain, default", "Least further gain, `--best`"
    table("Quality", "Set", "Scenes", "HDRMerge", "One frame", "`--fast`", "Default", "`--best`", "`--scale 2`", *gains)
    for folder in map(Path, sys.argv[1:]):
        scores = np.array([score(path) for path in sorted(folder.glob("*-truth.tif"))])
        row(folder.name, len(scores), *scores.mean(0), *np.diff(scores[:, 1:-1]).min(0))


if __name__ == "__main__":
    main()
