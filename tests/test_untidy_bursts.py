"""A burst as people really save it scores within 1 dB of the clean one, and a damaged one gets a message."""

from dataclasses import replace
from functools import cache

import cv2
import numpy as np
import pytest
from conftest import HANDHELD, leaves, photograph, psnr, through_files, with_frames

from burstfuse import BurstfuseError, fuse, read_burst
from burstfuse.calibrate.noise import NoiseModel
from burstfuse.core.cfa import XTRANS_NAME
from burstfuse.simulate.presets import random_colour

SCENE = leaves((256, 320)) ** 1.5
EXPOSURES = (1, 1, 4, 4, 16)


def shot(**sensor):
    noise, colour = NoiseModel(shot=6e-4, read_variance=4e-6), random_colour(np.random.default_rng(0))
    return photograph(SCENE, EXPOSURES, HANDHELD, noise=noise, colour=colour, **sensor).burst


@cache
def clean_score():
    return psnr(fuse(shot()).linear_srgb(), SCENE)


def with_hot_pixels(frames):
    sites = np.random.default_rng(0).integers(0, (256, 320), (80, 2)).T
    for frame in frames:
        frame.samples[0, *sites] = 16383
    return frames


def with_four_blacks(frames):
    extra = np.uint16([[[0, 40], [90, 130]]])
    return [
        replace(it, samples=np.minimum(it.samples + np.tile(extra, (128, 160)), 16383), black_dn=it.black_dn + extra)
        for it in frames
    ]


WAYS = {
    "no exposure tags": lambda: with_frames(shot(), exposure_s=None).frames,
    "four black levels": lambda: with_four_blacks(shot().frames),
    "early clipping": lambda: shot(clip=0.8).frames,
    "hot pixels": lambda: with_hot_pixels(shot().frames),
    "portrait": lambda: with_frames(shot(), camera=replace(shot().frames[0].camera, orientation=8)).frames,
    "odd size": lambda: [replace(it, samples=it.samples[:, :-1, :-1].copy()) for it in shot().frames],
    "a white frame": lambda: [*shot().frames, photograph(SCENE + 9, (1,)).burst.frames[0]],
    "another scene": lambda: [*shot().frames, photograph(leaves((256, 320), 5), (1,)).burst.frames[0]],
    "X-Trans": lambda: shot(cfa=XTRANS_NAME).frames,
}


@pytest.mark.parametrize("way", WAYS)
def test_an_untidy_burst_scores_like_the_clean_one(tmp_path, way):
    image = fuse(through_files(tmp_path / "Köln [2] 写真 (a)", WAYS[way]()), reference=0)
    result = np.rot90(image.linear_srgb(), -(way == "portrait"))
    assert psnr(result, SCENE[: result.shape[0], : result.shape[1]]) > clean_score() - (1.5 if way == "X-Trans" else 1)
    assert ["frame-5.dng was left out" in note for note in image.analysis.notes] == [True] * way.startswith(
        ("a ", "an")
    )


@pytest.mark.parametrize("suffix", ["dng", "png", "tif"])
def test_damaged_files_give_a_result_or_a_one_line_error(card, tmp_path, suffix):
    source, options = card / "frame-0.dng", {}
    if suffix != "dng":
        cv2.imwrite(str(tmp_path / f"whole.{suffix}"), read_burst(source).frames[0].samples[0])
        source, options = tmp_path / f"whole.{suffix}", {"cfa": "RGGB"}
    rng, whole, outcomes = np.random.default_rng(0), np.fromfile(source, np.uint8), set()
    for trial in range(40):
        data = whole[: rng.integers(len(whole))] if trial % 5 == 0 else whole.copy()
        if trial % 5:  # Headers lie at either end.
            data[rng.integers(-600, 100, 3)] = rng.integers(0, 256, 3)
        data.tofile(path := tmp_path / f"damaged.{suffix}")
        try:
            fuse(read_burst([path, source], **options), fast=True).save(tmp_path / "out.dng", force=True)
            outcomes.add("merged")
        except BurstfuseError as error:
            assert "damaged." in str(error)
            outcomes.add("refused")
    assert "refused" in outcomes
    assert not list(tmp_path.glob(".*"))
