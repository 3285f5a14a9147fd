from dataclasses import replace

import pytest
import torch

from burstfuse import InputError
from burstfuse.lab.budget import count_operations, measure_budget
from burstfuse.lab.networks import NETWORKS
from burstfuse.restore.features import CHANNELS
from burstfuse.restore.network import SHIPPED, SHIPPED_BEST

# Millions of parameters and T FLOPs, from the report's Table 1. sfhformer's cost is that of its released code.
PUBLISHED = {
    "unet": (7.701, 0.666),
    "rasd": (29.051, 3.965),
    "deeptrans": (12.839, 3.864),
    "flowcnrdb": (18.651, 1.685),
    "sfhformer": (8.386, 1.129),
    "darkir-fusion": (3.346, 0.279),
    "xl": (1.73, 0.346),
}


@pytest.mark.parametrize("name", PUBLISHED)
def test_sizes_match_the_published_ones(name):
    budget = measure_budget(name)
    assert budget.parameters == pytest.approx(PUBLISHED[name][0] * 1e6, rel=0.02)
    assert budget.flops == pytest.approx(PUBLISHED[name][1] * 1e12, rel=0.1)
    assert budget.within == {"2025": True, "2026": False}


def test_the_ensemble_costs_eight_runs_of_the_last_pass():
    (first, first_eight), (both, both_eight) = (
        [measure_budget(name, ensemble=flag) for flag in (False, True)] for name in ("default", "best")
    )
    assert (first_eight.parameters, first_eight.flops) == (first.parameters, 8 * first.flops)
    assert first_eight.within == {"2025": True, "2026": False}
    assert both_eight.flops == first.flops + 8 * (both.flops - first.flops)


def test_the_shipped_files_cost_what_their_names_do():
    for path, name in ((SHIPPED, "default"), (SHIPPED_BEST, "best")):
        assert replace(measure_budget(str(path)), name=name) == measure_budget(name)


def test_the_default_meets_the_2026_limits_with_everything_counted():
    budget = measure_budget("default")
    assert budget.within["2026"]
    assert budget.flops < budget.flops + budget.uncounted_in_network + budget.uncounted_before_network < 100e9
    assert measure_budget("default-large").within == {"2025": True, "2026": False}


@pytest.mark.parametrize("name", ["default", "darkir-fusion", "xl"])
def test_the_count_from_small_runs_is_exact(name):
    spec = NETWORKS[name]
    assert measure_budget(name, (128, 192)).flops == count_operations(spec.build().eval(), spec.reads, (128, 192))[0]


@pytest.mark.parametrize("name", NETWORKS)
def test_any_even_size_works_and_every_parameter_gets_a_gradient(name):
    torch.manual_seed(0)
    spec = NETWORKS[name]
    network, merges = spec.build(), spec.reads == "merge"
    inputs = torch.rand(2, CHANNELS, 8, 16) if merges else torch.rand(1 + (name == "xl"), 9, 18, 38)
    assert network(inputs).shape == (len(inputs), 12 if merges else 3, *inputs.shape[2:])
    # Layers that start at zero block the gradient until they have moved; this stands for those first steps.
    for weight in network.parameters():
        if not weight.any():
            torch.nn.init.normal_(weight, std=0.02)
    for task in set(spec.tasks) - {"flow"}:
        (network(inputs) if merges else network(inputs, task)).square().mean().backward()
    idle = [key for key, weight in network.named_parameters() if weight.grad is None or not weight.grad.any()]
    assert not idle
    assert all(weight.grad.isfinite().all() for weight in network.parameters())


def test_a_wrong_frame_count_or_size_is_refused():
    network = NETWORKS["xl"].build()
    for shape in ((1, 8, 32, 32), (1, 9, 33, 32)):
        with pytest.raises(InputError, match=r"\(B, 9, H, W\)"):
            network(torch.zeros(shape))
