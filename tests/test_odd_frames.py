"""Frames that differ from the others, in part or all over."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from conftest import BRACKET, CLEAN, HANDHELD, NOISY, leaves, photograph, psnr

from burstfuse import analyse, fuse
from burstfuse.simulate import Handling, Shoot, shoot

SCENE = 0.03 + 0.25 * cv2.GaussianBlur(leaves((256, 320)), (0, 0), 0.6)


def spoilt(exposures, index, mishap, handling=HANDHELD):
    settings = Shoot(exposures=exposures, spoilt=((index, mishap),), handling=handling)
    simulation = shoot(SCENE, settings, np.random.default_rng(index))
    return replace(simulation.burst, reference=None), simulation.camera_rgb


@pytest.mark.parametrize("mishap", ["flash", "flicker", "garbage", "blank"])
@pytest.mark.parametrize(("exposures", "index"), [((1,) * 5, 0), ((1,) * 3, 2), ((1, 0.25, 2), 0)], ids=str)
def test_a_spoilt_frame_is_named_and_is_not_the_reference(mishap, exposures, index):
    analysis = analyse(spoilt(exposures, index, mishap)[0])
    assert analysis.reference != index
    assert [note.split(" differs")[0] for note in analysis.notes] == [f"frame {index}"]


@pytest.mark.parametrize("mishap", ["garbage", "blank"])
@pytest.mark.parametrize("index", [0, 1])
def test_of_two_frames_the_damaged_one_is_not_the_reference(mishap, index):
    assert analyse(spoilt((1, 1), index, mishap)[0]).reference != index


@pytest.mark.parametrize("mishap", ["flash", "flicker", "garbage", "blank"])
def test_a_spoilt_frame_does_no_harm(mishap):
    burst, truth = spoilt((1,) * 5, 4, mishap, Handling())
    with_it, without = (psnr(fuse(replace(burst, frames=burst.frames[:count])).camera_rgb, truth) for count in (5, 4))
    assert with_it > without - 0.5


def test_a_spoilt_reference_that_the_user_chose_is_kept_and_named():
    analysis = analyse(spoilt((1,) * 4, 1, "flash")[0], reference=1)
    assert analysis.reference == 1
    assert "as it is the reference" in analysis.notes[0]


@pytest.mark.parametrize("tagged", [True, False])
def test_noise_does_not_pass_for_sharpness(tagged):
    soft = cv2.GaussianBlur(SCENE, (0, 0), 0.5)
    frames = [*photograph(SCENE, (1, 1), noise=CLEAN).burst.frames, *photograph(soft, (1,), noise=NOISY).burst.frames]
    frames = [replace(it, iso=iso if tagged else None) for it, iso in zip(frames, (100, 100, 6400), strict=True)]
    assert analyse(replace(photograph().burst, frames=tuple(frames), reference=None)).reference != 2


def test_moving_subjects_make_no_frame_odd():
    assert not analyse(photograph(SCENE, BRACKET * 2, replace(HANDHELD, subjects=3, subject_px=15)).burst).notes


@pytest.mark.parametrize("noise", [CLEAN, NOISY], ids=["clean", "noisy"])
@pytest.mark.parametrize(("sway_px", "exposures"), [(1, (1,) * 6), (4, (1,) * 6), (3, (1, 0.25, 3))], ids=str)
def test_swaying_leaves_are_no_worse_than_in_the_reference_alone(noise, sway_px, exposures):
    simulation = photograph(SCENE, exposures, Handling(sway_px=sway_px, sway_share=0.5), noise=noise)
    bursts = simulation.burst, replace(simulation.burst, frames=simulation.burst.frames[:1])
    merged, alone = (fuse(it).camera_rgb for it in bursts)
    for part, least_gain in ((np.s_[..., 176:], -0.1), (np.s_[..., :144], 0.5)):
        truth = simulation.camera_rgb[part]
        assert psnr(merged[part], truth) > psnr(alone[part], truth) + least_gain
