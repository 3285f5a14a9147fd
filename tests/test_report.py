"""What the report picks out."""

import cv2
import numpy as np
import pytest
from conftest import BRACKET, CLEAN, HANDHELD, NOISY, leaves, one_frame_each, photograph

from burstfuse import analyse
from burstfuse.report.crops import telling_crops
from burstfuse.report.movement import BLOCK_PX, glimpse, movement


def moved(burst):
    reference, *others = map(glimpse, analyse(burst, reference=0).sources(burst))
    return np.max([movement(reference, other) for other in others], 0)


@pytest.mark.parametrize("noise", [CLEAN, NOISY])
def test_shake_noise_and_clipping_are_no_movement(noise):
    assert moved(photograph(leaves((191, 253)), BRACKET, HANDHELD, noise=noise).burst).mean() < 0.002


def test_a_subject_is_movement_and_blur_is_not():
    scenes = [leaves(), cv2.GaussianBlur(leaves(), (0, 0), 1.5), leaves()]
    scenes[2][60:100, 120:160] = 0.9, 0.02, 0.9
    found = moved(one_frame_each(scenes, noise=CLEAN)[0]).repeat(BLOCK_PX, 0).repeat(BLOCK_PX, 1)
    assert found[60:100, 120:160].mean() > 0.8
    found[60 - BLOCK_PX : 100 + BLOCK_PX, 120 - BLOCK_PX : 160 + BLOCK_PX] = 0  # The map is smoothed over one block.
    assert found.mean() < 0.002


def test_crops_pass_over_empty_black_and_do_not_repeat():
    after, rng = np.zeros((600, 1200, 3), np.uint8), np.random.default_rng(0)
    after[:300, 900:], after[300:, 300:600] = 255 * leaves((300, 300)) ** 0.3, 90 * leaves((300, 300)) ** 0.5
    before = (after + rng.normal(0, 6, after.shape)).clip(0, 255).astype(np.uint8)
    crops = dict(telling_crops(before, after, np.zeros((150, 300), np.float32)))
    assert list(crops) == ["Shadows", "Detail"]
    assert crops["Shadows"][:2] == pytest.approx((300, 300), abs=48)
    assert crops["Detail"][:2] == pytest.approx((0, 900), abs=48)
