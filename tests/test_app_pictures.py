"""The app's pictures: where they lie, what each change repeats, and what is kept."""

import gc
from dataclasses import replace

import cv2
import numpy as np
import pytest
from apps import write_bracket
from conftest import leaves, photograph, with_frames

from burstfuse import Analysis, Burst, Camera, FusedImage, View, fuse, read_burst, watch
from burstfuse.app.darkroom import Darkroom
from burstfuse.app.library import Stack
from burstfuse.card.shots import Shot
from burstfuse.card.thumbnails import colour_thumbnail
from burstfuse.simulate.files import frame_dng, save_frames

PART = View(0.25, 0.5, 0.75, 0.9)


def stack_of(paths):
    return Stack(shots=tuple(Shot(path=path) for path in paths))


def developed(darkroom, stack, view=None, *, quick=True):
    """Return a picture, and the stages that it took."""
    stages = set()
    with watch(lambda stage, *_: stages.add(stage)):
        picture = darkroom.picture(stack, before=False, view=view, reduction=0.5, may_be_provisional=quick)
    return picture, stages - {"Rendering"}


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_view_is_that_part_of_the_upright_cropped_picture(orientation):
    burst = with_frames(
        photograph(leaves((96, 128)), (1,)).burst, camera=Camera(orientation=orientation, crop=(6, 4, 80, 120))
    )
    whole = fuse(burst, fast=True)
    part = fuse(burst, fast=True, analysis=whole.analysis, region=whole.region_of(PART))
    width, height = part.picture_size
    assert whole.linear_srgb().shape == (height, width, 3)
    assert (*whole.view, *part.view) == pytest.approx((0, 0, 1, 1, *PART))
    expected = whole.linear_srgb()[height // 2 : height * 9 // 10, width // 4 : width * 3 // 4]
    assert np.abs(part.linear_srgb() - expected).max() < 0.01


def test_each_change_repeats_only_the_steps_after_it(tmp_path):
    darkroom, stack = Darkroom(), stack_of(write_bracket(tmp_path, "a", 0))
    last, stages = developed(darkroom, stack, PART)
    assert {"Reading", "Aligning", "Merging"} < stages
    for changes, repeated in (
        ({"style": "vivid", "exposure_ev": 1}, set()),
        ({"wb": [1.5, 2]}, set()),
        ({"denoise": 0}, {"Merging"}),
        ({"deghost": 0}, {"Merging"}),
        ({"scale": 2}, {"Merging"}),
    ):
        picture, stages = developed(darkroom, stack := stack.adjusted(changes), PART)
        assert (stages, picture.data != last.data) == (repeated, True)
        last = picture
    assert {"Reading", "Aligning"} & developed(darkroom, stack.with_reference(stack.slots[1]))[1] == {"Aligning"}


def test_blown_highlights_are_rebuilt_for_a_new_white_balance_once_there_is_time(tmp_path):
    save_frames(photograph(3 * leaves((96, 128)), (1, 1)).burst.frames, tmp_path)
    darkroom, stack = Darkroom(), stack_of(sorted(tmp_path.iterdir()))
    developed(darkroom, stack)
    warmer = stack.adjusted({"wb": [2, 0.7]})
    assert developed(darkroom, warmer)[0].is_provisional
    assert developed(darkroom, warmer, quick=False)[0] == developed(Darkroom(), warmer)[0]


def test_a_file_that_is_copied_again_is_read_again(tmp_path):
    darkroom, stack = Darkroom(), stack_of(write_bracket(tmp_path, "a", 0))
    first = developed(darkroom, stack)[0]
    write_bracket(tmp_path, "a", 1)
    assert developed(darkroom, stack)[0].data != first.data


def test_what_is_kept_does_not_grow_with_the_bursts_seen(tmp_path):
    darkroom, counts = Darkroom(), []
    for number in range(7):
        stack = stack_of(write_bracket(tmp_path, f"{number}-", number, (64, 64)))
        for before in (False, True):
            darkroom.picture(stack, before=before, view=PART, reduction=1, may_be_provisional=True)
        gc.collect()
        counts.append(sum(type(it) in (Burst, Analysis, FusedImage) for it in gc.get_objects()))
    assert counts[6] == counts[3]


def test_a_thumbnail_is_upright_and_in_colour_with_or_without_a_preview(tmp_path):
    scene = np.full((96, 128, 3), 0.02, np.float32)
    scene[:48, :, 0] = 0.3
    (frame,) = photograph(scene, (1,), cfa="GBRG").burst.frames
    (tmp_path / "bare.dng").write_bytes(frame_dng(replace(frame, camera=replace(frame.camera, orientation=6))))
    merged = fuse(read_burst(tmp_path / "bare.dng"), fast=True)
    for name in ("previewed.dng", "picture.jpg", "picture.png"):
        merged.save(tmp_path / name)
    for path in tmp_path.iterdir():
        small = colour_thumbnail(path)
        left, right = cv2.resize(np.ascontiguousarray(small), (2, 1), interpolation=cv2.INTER_AREA)[0].astype(int)
        assert small.shape[0] / small.shape[1] == pytest.approx(4 / 3, rel=0.02)
        assert np.ptp(left) < 15 < 60 < right[0] - right[1:].max()
