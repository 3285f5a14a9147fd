import numpy as np
import pytest
from conftest import CLEAN, HANDHELD, invoke, leaves, photograph

from burstfuse import fuse
from burstfuse.core.symmetry import TURNS
from burstfuse.lab.budget import measure_budget
from burstfuse.lab.recipe import load_recipe
from burstfuse.lab.train import train
from burstfuse.lab.weights import runnable
from burstfuse.refine.features import ANSWER_LAYOUT, Features, turned_order
from burstfuse.restore.network import SHIPPED, SHIPPED_BEST


def test_both_passes_together_are_within_the_limits():
    both = measure_budget("best")
    assert both.within["2026"]
    assert 40e9 < both.flops < 100e9 - both.uncounted_in_network - both.uncounted_before_network
    assert SHIPPED.stat().st_size + SHIPPED_BEST.stat().st_size < 8e6


@pytest.mark.parametrize("scale", [1, 2])
def test_a_turned_answer_gives_the_turned_picture(scale):
    answer = np.random.default_rng(0).random((4, 4, 60), np.float32)
    blank = Features(channels=None, roots=np.zeros((3, 8, 8), np.float32), unit=np.ones((4, 4), np.float32))

    def picture(cells):
        return blank.corrected(np.ascontiguousarray(cells.transpose(2, 0, 1)), scale).transpose(1, 2, 0)

    for turn in TURNS:
        turned = turn.apply(answer).take(turned_order(turn, *ANSWER_LAYOUT), 2)
        assert np.array_equal(picture(turned), turn.apply(picture(answer)))


def test_the_shipped_file_is_a_rounding_of_the_weights_that_it_keeps():
    burst = photograph(leaves((64, 96)), handling=HANDHELD, noise=CLEAN).burst
    first, unrounded, rounded = (
        fuse(burst, model=it).camera_rgb for it in ("default", runnable("best", "cpu"), "best")
    )
    assert np.std(rounded - unrounded) < 0.25 * np.std(unrounded - first)


def test_the_recipe_trains_a_network_that_merges(tmp_path):
    data = "[data]\nbursts = 4\nsize = 64\nvalidation = 1\n"
    (tmp_path / "short.toml").write_text(f'extends = "best"\nprecision = "no"\nbatch = 2\nsteps = 3\n{data}')
    checkpoint = train(load_recipe(str(tmp_path / "short.toml")), tmp_path / "run")
    invoke("export", checkpoint, "-o", exported := tmp_path / "mine.onnx")
    burst = photograph(leaves((64, 96)), handling=HANDHELD, noise=CLEAN).burst
    # It starts from no correction at all, so three steps leave it near the first pass, and not on it.
    change = fuse(burst, model=exported).camera_rgb - fuse(burst).camera_rgb
    assert 1e-6 < np.abs(change).max() < 0.01
