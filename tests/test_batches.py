import numpy as np
import pytest
import torch
from conftest import CLEAN, leaves, photograph
from torch.nn.functional import pixel_shuffle, pixel_unshuffle

from burstfuse.core.cfa import parse_cfa, tile_pattern
from burstfuse.core.symmetry import TURNS
from burstfuse.lab import losses
from burstfuse.lab.batches import Batch, Store, random_batch, whole
from burstfuse.lab.examples import ANSWER_PIXEL_PLANES, HDR_MU, Example, flow_example, merged_example
from burstfuse.lab.networks.blocks.warping import warp
from burstfuse.restore.features import PIXEL_PLANES
from burstfuse.simulate import Handling

CPU = torch.device("cpu")


def stored(*examples):
    return Store(*(torch.from_numpy(np.stack(parts)) for parts in zip(*examples, strict=True)))


def grbg(height, width):
    return tile_pattern(parse_cfa("GRBG"), height, width)[0, ..., None].astype(int)


@pytest.mark.parametrize("crop", [(16, 16), (16, 32), (32, 48)])
@pytest.mark.parametrize("augment", [("flip", "transpose"), ("flip", "mixup")])
def test_augmented_frames_are_still_the_grbg_mosaic_of_their_answer(crop, augment):
    rng = np.random.default_rng(0)
    rgb = rng.random((32, 48, 3), np.float32)
    store = stored(Example(np.take_along_axis(rgb, grbg(32, 48), 2).repeat(9, 2), rgb, np.empty(0)))
    for _ in range(4):
        batch = random_batch(store, "mosaics", np.zeros(16, int), crop, augment, rng, CPU)
        assert batch.inputs.shape == (16, 9, *crop)
        assert len(batch.answer.unique(dim=0)) > 2
        for frames, answer in zip(batch.inputs.numpy(), batch.answer.permute(0, 2, 3, 1).numpy(), strict=True):
            assert np.allclose(frames[8], np.take_along_axis(answer, grbg(*crop), 2)[..., 0])


@pytest.mark.parametrize("crop", [(8, 8), (8, 16)])
def test_each_crop_of_cells_is_a_turned_window_of_its_own_example(crop):
    def cells(image, planes):
        return pixel_unshuffle(image.expand(planes, -1, -1), 2).permute(1, 2, 0).numpy()

    images = torch.arange(3 * 20 * 24.0).view(3, 20, 24)
    examples = [
        Example(cells(image, PIXEL_PLANES), cells(image, ANSWER_PIXEL_PLANES), np.array([number]))
        for number, image in enumerate(images)
    ]
    indices, seen = np.arange(200) % 3, set()
    batch = random_batch(
        stored(*examples), "merge", indices, crop, ("flip", "transpose"), np.random.default_rng(0), CPU
    )
    assert batch.constants[:, 0].tolist() == indices.tolist()
    for index, inputs, answer in zip(indices, *(pixel_shuffle(it, 2).numpy() for it in batch[:2]), strict=True):
        assert (inputs == answer[0]).all() and (answer == answer[0]).all()
        top, left = divmod(int(answer.min()) % (20 * 24), 24)
        for turn in TURNS:
            height, width = crop[:: 1 - 2 * turn.transpose]
            if np.array_equal(turn.apply(images[index, top : top + height, left : left + width].numpy()), answer[0]):
                seen.add(turn)
                break
        else:
            pytest.fail("The crop is no window of its example.")
    assert seen == set(TURNS)


def test_the_ideal_correction_gives_the_truth():
    simulation = photograph(leaves((64, 96)))
    batch = whole(stored(merged_example(simulation.burst, simulation.camera_rgb, HDR_MU)), 0, CPU)
    ideal = batch.answer[:, 12:24]
    assert not losses.errors(ideal, batch, "merge").any()
    peak = np.percentile(simulation.camera_rgb[:, ::3, ::3], 99.8)
    shown = np.expm1(losses.pictures(ideal, batch, "merge")[0][0].numpy() * np.log1p(HDR_MU)) / HDR_MU
    below = simulation.camera_rgb < 0.7 * peak
    ratio = shown[below] / simulation.camera_rgb[below]
    assert ratio / ratio.mean() == pytest.approx(1, abs=0.04)


def test_the_flow_answer_warps_each_frame_onto_the_first():
    handling = Handling(shift_px=6, rotation_deg=2, parallax_px=2)
    example = flow_example(photograph(leaves((96, 128)), (1,) * 9, handling, cfa="GRBG", noise=CLEAN))
    batch = whole(stored(example), 0, CPU)
    taps = torch.tensor([1.0, 2, 1])
    grey = torch.nn.functional.conv2d(batch.inputs.transpose(0, 1), taps.outer(taps)[None, None], padding=1)
    moved = warp(grey[1:], batch.answer.reshape(8, 2, 96, 128))
    after, before = ((frames - grey[0])[..., 12:-12, 12:-12].abs().mean() for frames in (moved, grey[1:]))
    assert after < before / 6


@pytest.mark.parametrize(
    ("term", "value"),
    [
        ("l1", 0.1),
        ("mse", 0.01),
        ("psnr", -20),
        ("charbonnier", 0.1),
        ("fft", 0.05),
        ("gradient", 0),
        ("guide", 0.2 / 3),
    ],
)
def test_losses_of_a_constant_error(term, value):
    batch = Batch(torch.empty(0), torch.zeros(2, 3, 16, 16), torch.empty(0))
    output = torch.cat([batch.answer + 0.1, batch.answer + 0.2], 1)
    assert losses.batch_loss(output, batch, "mosaics", {term: 2}).item() == pytest.approx(2 * value, abs=1e-4)
