import numpy as np
import onnx
import pytest
from conftest import HANDHELD, NOISY, leaves, photograph, psnr

from burstfuse import BurstfuseError, InputError, fuse, load_model
from burstfuse.lab.export import export_onnx
from burstfuse.lab.int8_onnx import int8_model, int8_weights
from burstfuse.lab.networks.default import Restorer
from burstfuse.lab.weights import runnable, trained_network
from burstfuse.restore.network import SHIPPED
from burstfuse.restore.polish import polished


@pytest.fixture(scope="module")
def simulation():
    return photograph(leaves(), (1, 0.25, 4), HANDHELD, noise=NOISY)


def test_the_shipped_weights_export_again_as_they_are():
    data, _ = export_onnx(*trained_network("default"), (64, 64))
    again, shipped = (int8_weights(model) for model in (onnx.load_from_string(data), onnx.load(SHIPPED)))
    for name, weight in shipped.items():
        assert np.allclose(again[name], weight, atol=0.01 * weight.abs().max()), name
    assert len(data) < 5e5
    assert b"burstfuse/lab" not in data


@pytest.mark.parametrize("layer", ["stem", "head"])
def test_an_export_with_one_layer_a_tenth_too_strong_is_refused(monkeypatch, layer):
    _, wrong = trained_network("default")
    wrong.get_submodule(layer).weight.mul_(1.1)
    monkeypatch.setattr("burstfuse.lab.export.int8_model", lambda _: int8_model(wrong))
    with pytest.raises(BurstfuseError, match=r"differs from PyTorch .* \d+\.\d dB"):
        export_onnx(*trained_network("default"), (64, 64))


def test_pytorch_which_runs_it_on_a_gpu_gives_the_same_picture(simulation):
    shipped, other = (fuse(simulation.burst, model=it).camera_rgb for it in (load_model(), runnable("default", "cpu")))
    assert psnr(other, simulation.camera_rgb) == pytest.approx(psnr(shipped, simulation.camera_rgb), abs=0.03)
    assert psnr(other, np.maximum(shipped, 0)) > psnr(shipped, simulation.camera_rgb) + 18


def test_a_dark_ramp_has_no_bands():
    ramp = np.ones((128, 256, 3), np.float32) * np.linspace(0.002, 0.004, 256, dtype=np.float32)[:, None]
    simulation = photograph(ramp, (1,) * 8)
    error = (fuse(simulation.burst).camera_rgb / simulation.camera_rgb - 1).mean((0, 1))
    assert np.abs(error[8:-8]).max() < 0.03


def test_polishing_takes_faint_grain_and_leaves_detail():
    grain, variance = np.random.default_rng(0).normal(size=(3, 40, 54)).astype(np.float32), np.ones((20, 27), "f")
    assert polished(0.03 * grain, variance).std() < 0.5 * 0.03
    assert np.abs(polished(3 * grain, variance) - 3 * grain).max() < 0.3
    assert np.allclose(polished(1 + 0.03 * grain, 0 * variance), 1 + 0.03 * grain, atol=1e-6)


def test_a_float_network_still_exports_and_runs(simulation, tmp_path):
    network = Restorer().eval()
    network.load_state_dict(trained_network("default")[1].state_dict())
    data, agreement_db = export_onnx("default", network, (64, 64))
    assert agreement_db > 90
    assert b"burstfuse/lab" not in data
    (path := tmp_path / "float.onnx").write_bytes(data)
    learned, classic = (fuse(simulation.burst, model=load_model(path), fast=fast).camera_rgb for fast in (False, True))
    assert psnr(learned, simulation.camera_rgb) > psnr(classic, simulation.camera_rgb)
    with pytest.raises(InputError, match="runs on the CPU"):
        load_model(path, device="cuda")
