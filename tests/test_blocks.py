import numpy as np
import pytest
import torch
from torch.nn import functional

from burstfuse import InputError
from burstfuse.lab.checkpoint import load_state
from burstfuse.lab.networks.base import ExposureGains, pack
from burstfuse.lab.networks.blocks.local import in_windows, local_sum
from burstfuse.lab.networks.blocks.restormer import ChannelAttention
from burstfuse.lab.networks.blocks.spynet import SpyNet
from burstfuse.lab.networks.blocks.warping import DeformableConv, FlowGuidedAlignment, warp
from burstfuse.lab.networks.sfhformer import FourierUnit
from burstfuse.lab.networks.xl import PermutedAttention

INNER = np.s_[..., 4:-4, 4:-4]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def close(ours, theirs):
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-4)


def test_warp_samples_at_the_position_plus_the_flow():
    image = torch.rand(1, 2, 12, 14)
    flow = torch.tensor([2.0, -1.0]).view(1, 2, 1, 1).expand(1, 2, 12, 14)
    close(warp(image, flow)[INNER], image.roll((1, -2), (2, 3))[INNER])


@pytest.mark.parametrize("groups", [1, 8])
def test_deformable_convolution_is_plain_at_zero_offset_and_shifted_at_whole_ones(groups):
    layer, x = DeformableConv(16, groups=groups), torch.rand(2, 16, 12, 14)
    offsets, masks = torch.zeros(2, 8, 9, 2, 12, 14), torch.ones(2, 8, 9, 12, 14)
    plain = functional.conv2d(x, layer.weight, layer.bias, padding=1, groups=groups)
    close(layer(x, offsets, masks), plain)
    close(layer(x, offsets, 0 * masks), layer.bias.view(1, -1, 1, 1).expand_as(x))
    offsets[:, :, :, 0], offsets[:, :, :, 1] = 2, -1
    close(layer(x, offsets, masks)[INNER], plain.roll((1, -2), (2, 3))[INNER])


def test_flow_guided_alignment_starts_by_following_the_flow():
    layer, reference = FlowGuidedAlignment(8), torch.rand(1, 8, 14, 14)
    flow = torch.tensor([2.0, -1.0]).view(1, 2, 1, 1).expand(1, 2, 14, 14)
    moved = reference.roll((-1, 2), (2, 3))
    close(layer(moved, reference, flow)[INNER], layer(reference, reference, 0 * flow)[INNER])


def test_local_sums_are_box_sums_and_global_under_a_large_window():
    x = torch.rand(1, 2, 9, 12)
    close(local_sum(x, (3, 5)), functional.pad(15 * functional.avg_pool2d(x, (3, 5), 1), (2, 2, 1, 1), "replicate"))
    close(local_sum(x, (9, 40)), x.sum((2, 3), keepdim=True))


def test_local_attention_is_global_within_each_window():
    layer, x = ChannelAttention(2, 1), torch.randn(1, 12, 8, 16)
    whole, left = layer(x), layer(x[..., :8])
    layer.window = (8, 16)
    close(layer(x), whole)
    layer.window = (8, 8)
    close(layer(x)[..., :8], left)
    assert not torch.allclose(layer(x), whole)
    close(in_windows(torch.neg, x, (5, 7), 12), -x)


@pytest.mark.parametrize(("shift", "reached"), [(0, 16), (8, 8)])
def test_permuted_attention_stays_in_its_window_and_does_not_wrap(shift, reached):
    layer, x = PermutedAttention(shift), torch.randn(1, 64, 32, 32)
    poked = x.clone()
    poked[..., 0, 0] += 5
    expected = torch.zeros(32, 32, dtype=torch.bool)
    expected[:reached, :reached] = True
    assert torch.equal((layer(poked) - layer(x)).abs().amax((0, 1)) > 1e-6, expected)


def test_the_fourier_unit_reaches_the_whole_image():
    layer, x = FourierUnit(8).eval(), torch.randn(1, 8, 20, 18)
    poked = x.clone()
    poked[..., 0, 0] += 5
    assert ((layer(poked) - layer(x)).abs().amax((0, 1)) > 1e-6).all()


def test_packing_orders_grbg_as_red_green_green_blue():
    assert pack(torch.tensor([[[[1, 0], [2, 1]]]])).flatten().tolist() == [0, 1, 1, 2]


def test_exposure_gains_are_fitted_on_unsaturated_pixels_and_do_not_clip():
    scene = torch.logspace(-2.5, 0, 128).expand(2, 1, 32, 128)
    mosaics = (scene * torch.tensor([1, 3, 10]).repeat_interleave(3).view(9, 1, 1)).clamp_max(1)
    gains = ExposureGains(target=2)
    gains.fit(mosaics)
    close(gains.exposures, torch.tensor([1.0, 3.0, 10.0]))
    close(gains(mosaics)[:, :1], 10 * scene)


def test_spynet_loads_weights_under_basicsr_names(tmp_path):
    source, target = SpyNet(), SpyNet()
    stored = {"mean": torch.zeros(3)}
    for name, value in reversed(source.state_dict().items()):
        _, level, layer, kind = name.split(".")
        stored[f"basic_module.{level}.basic_module.{layer}.{kind}"] = value
    torch.save({"params": stored}, tmp_path / "spynet.pth")
    target.load_published(load_state(tmp_path / "spynet.pth"), "spynet.pth")
    close(target.state_dict(), source.state_dict())
    torch.save({"a.weight": torch.zeros(3)}, tmp_path / "other.pth")
    with pytest.raises(InputError, match=r"other\.pth"):
        target.load_published(load_state(tmp_path / "other.pth"), "other.pth")
