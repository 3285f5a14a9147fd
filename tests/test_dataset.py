"""The simulator's controls, its Dataset, and matching a folder."""

import numpy as np
import pytest
import tifffile
import torch
from conftest import invoke
from torch.utils.data import DataLoader

from burstfuse import InputError
from burstfuse.challenge.look import Look
from burstfuse.lab.dataset import SimulatedBursts
from burstfuse.simulate import Controls
from burstfuse.simulate.dataset import SimulatedSet
from burstfuse.simulate.matching import measure_controls

STILL = {"shift": 0, "rotation": 0, "blur": 0}


def test_an_item_is_the_scene_that_simulate_writes(scenes):
    items = list(SimulatedBursts(4, (64, 96)))
    assert len(items) == 4
    mosaics, truth = items[3]
    assert mosaics.dtype == truth.dtype == torch.float32
    assert np.array_equal(mosaics, [tifffile.imread(scenes / f"Scene-003-in-{index}.tif") for index in range(9)])
    assert np.array_equal(truth.permute(1, 2, 0), tifffile.imread(scenes / "Scene-003-gt.tif"))


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_workers_change_nothing_and_no_burst_comes_twice(start):
    bursts = SimulatedBursts(4, 32, controls=Controls(look=Look.of_gamma(2)))
    loader, seen = DataLoader(bursts, num_workers=2, persistent_workers=True, multiprocessing_context=start), []
    for epoch in range(2):
        bursts.set_epoch(epoch)
        alone = list(DataLoader(bursts))
        torch.testing.assert_close(list(loader), alone, atol=0, rtol=0)
        seen += [mosaics.numpy().tobytes() for mosaics, _ in alone]
    assert len(set(seen)) == 8


def test_each_control_does_what_it_says():
    quiet = {"ratios": (3, 20), "shot_noise": 0, "brightness": 0.5, "look": Look.of_gamma(2), **STILL}
    clean, truth = SimulatedBursts(1, 128, controls=Controls(read_noise=0, unclipped=True, **quiet))[0]
    torch.testing.assert_close(clean, clean[0] * torch.tensor([1, 3, 20]).repeat_interleave(3)[:, None, None])
    torch.testing.assert_close(truth[0, ::2, 1::2] ** 2, clean[0, ::2, 1::2], atol=1e-4, rtol=0)
    assert truth.square().quantile(0.997) == pytest.approx(0.5, rel=0.1)
    assert SimulatedBursts(1, 128, controls=Controls(read_noise=0, **quiet))[0][0].max() == 1 < clean.max()
    noisy, _ = SimulatedBursts(1, 128, controls=Controls(read_noise=0.2, unclipped=True, negative=True, **quiet))[0]
    assert ((noisy - clean).mean(), (noisy - clean).std()) == pytest.approx((0, 0.2), abs=0.003)
    ranged = SimulatedSet(preset="ntire", shape=(32, 32), controls=Controls(ratios=((2, 3), (4, 9))))
    middle, long = np.array([ranged.burst(number).exposures[3::3] for number in range(12)]).T
    assert 2 <= middle.min() < 2.3 < 2.7 < middle.max() <= 3
    assert long == pytest.approx(4 + 5 * (middle - 2))


def test_a_folder_is_measured_and_matched(tmp_path):
    secret = "--ratios 3,12 --shot-noise 1e-3 --read-noise 4e-3 --shift 5 --rotation 0.5 --blur 5 --brightness 0.5"
    line = "simulate", "--count", 4, "--size", "192x256", "-o"
    invoke(*line, tmp_path / "theirs", *secret.split(), "--gamma", 3, "--unclipped")
    said = invoke(*line, tmp_path / "ours", "--match", tmp_path / "theirs", "--seed", 1, "--shift", 10)
    assert "Measured: --ratios " in said
    for folder, shift in (("theirs", 5), ("ours", 10)):
        found = measure_controls(tmp_path / folder)
        assert np.mean(found.ratios, 1) == pytest.approx([3, 12], rel=0.01)
        names = "shot_noise", "read_noise", "shift", "rotation", "blur", "brightness"
        assert [np.mean(getattr(found, name)) for name in names] == pytest.approx([1e-3, 4e-3, shift, 0.5, 5, 0.5], 0.3)
        assert (found.unclipped, found.negative) == (True, False)
        assert found.look.apply(np.full((1, 1, 3), 0.125, np.float32)) == pytest.approx(0.5, abs=0.01)


def test_clipped_scenes_are_matched_as_clipped(scenes):
    assert not measure_controls(scenes).unclipped


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--ratios 4", "needs two figures"),
        ("--shift 9..2", "--shift needs a number or a rising range"),
        ("--blur nan", "--blur needs"),
        ("--read-noise 1,5", "no number or range"),
        ("--gamma 0", "out of range"),
        ("--preset wide --unclipped", "draws its own cameras"),
    ],
)
def test_an_impossible_control_is_named(tmp_path, words, cause):
    with pytest.raises(InputError, match=cause):
        invoke("simulate", "-o", tmp_path / "set", *words.split())
    assert not (tmp_path / "set").exists()
