import json
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile
import torch
from conftest import invoke
from onnx import TensorProto, helper, numpy_helper, save
from safetensors.torch import save_file

from burstfuse import InputError, OutputError, load_model
from burstfuse.lab.budget import measure_budget
from burstfuse.lab.checkpoint import load_checkpoint

EXAMPLES = Path(__file__).parents[1] / "examples"
# Plain PyTorch that a trainer can trip over: `view`, shared and fixed weights, and sides in multiples of 32.
AWKWARD = """
import torch
from torch import nn

class Net(nn.Module):
    multiple = 32

    def __init__(self):
        super().__init__()
        self.fixed = nn.Conv3d(1, 1, 1).requires_grad_(False)
        nn.init.ones_(self.fixed.weight)
        self.first = self.again = nn.Linear(9, 9)
        self.mix = nn.Parameter(torch.rand(3, 9))
        self.down, self.up = nn.Conv2d(3, 4, 32, 32), nn.ConvTranspose2d(4, 3, 32, 32)

    def forward(self, x):
        cells = self.fixed(x.view(len(x), -1).view_as(x)[:, None])[:, 0].movedim(1, -1)
        y = torch.einsum("bhwc,dc->bdhw", self.again(self.first(cells)), self.mix)
        return y + self.up(self.down(y))
"""


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))


def psnr(results, scenes):
    return json.loads(invoke("score", results, scenes, "--json"))["psnr"]


def test_the_example_goes_from_a_file_elsewhere_to_a_scored_zip_and_a_budget_line(scenes):
    shutil.copytree(EXAMPLES, "my idea")
    recipe = Path("my idea/tiny.toml")
    recipe.write_text(recipe.read_text().replace("blocks = 3", "blocks = 1"))
    for steps in (1, 200):
        invoke("train", recipe, "--data", scenes, "--steps", steps, "-o", "run")
        invoke("predict", scenes, "-o", f"{steps}.zip", "--model", "run", "--network", "my idea/tiny.py:Net")
    assert psnr("200.zip", scenes) > psnr("1.zip", scenes) + 6
    parameters = (36 * 32 + 2 * 32 * 32 + 32 * 12) * 9
    row = invoke("budget", "run", "--network", recipe).splitlines()[1].split()
    assert row[:5] == ["run", f"{parameters + 108:,}", f"{parameters * 384 * 768 / 1e9:.1f}", "within", "within"]


def test_an_awkward_module_trains_predicts_exports_and_is_counted(scenes):
    Path("awkward_net.py").write_text(AWKWARD)
    Path("mine.toml").write_text('network = "awkward_net:Net"\nsteps = 3\ncrop = 48\nbatch = 2')
    invoke("train", "mine.toml", "--data", scenes, "-o", "run")
    assert load_checkpoint(Path("run"))[1]["ema"]["fixed.weight"].item() == 1
    own = "--network", "awkward_net:Net"
    invoke("train", "mine.toml", "--data", scenes, "-o", "more", "--start-from", "run")
    invoke("predict", scenes, "-o", "eight.zip", "--model", "run", *own, "--ensemble")
    invoke("predict", scenes, "-o", "torch.zip", "--model", "run", *own)
    said = invoke("export", "run", *own, "-o", "a.onnx", "--size", "64x96")
    assert float(re.search(r"to ([\d.]+) dB", said)[1]) > 90
    invoke("predict", scenes, "-o", "onnx.zip", "--model", "a.onnx")
    assert psnr("onnx.zip", scenes) == pytest.approx(psnr("torch.zip", scenes), abs=0.01)
    by_fvcore, by_graph = (measure_budget(name, (64, 96)) for name in ("awkward_net:Net", "a.onnx"))
    assert by_graph.flops == 64 * 96 * (9 + 2 * 81 + 27 + 2 * 12)
    assert by_fvcore.flops == pytest.approx(by_graph.flops, rel=1e-4)  # It rounds an einsum's count.
    assert by_graph.parameters == pytest.approx(by_fvcore.parameters, abs=2)
    with pytest.raises(InputError, match="export it for the challenge's 768x1536"):
        invoke("budget", "a.onnx")


def test_a_checkpoint_never_runs_the_code_that_it_names(scenes):
    Path("trap.py").write_text("open('sprung', 'w').close()")
    Path("run").mkdir()
    name = f"{Path('trap.py').resolve()}:Net"
    header = json.dumps({"network": name, "recipe": {"network": name}})
    save_file({"ema/weight": torch.ones(1)}, "run/checkpoint.safetensors", {"burstfuse": header})
    for line in (
        ("predict", scenes, "-o", "out", "--model", "run"),
        ("budget", "run"),
        ("export", "run", "-o", "a.onnx"),
        ("package", "run", "-o", "out"),
        ("train", "default-short", "-o", "out", "--start-from", "run"),
    ):
        with pytest.raises(InputError, match=r"never runs code by itself; .*--network"):
            invoke(*line)
    with pytest.raises(OutputError, match="another network"):
        invoke("train", "unet-short", "-o", "run")
    assert sorted(path.name for path in Path().iterdir()) == ["run", "trap.py"]


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("def Net(:", "cannot be imported .SyntaxError.*line 2"),
        ("import no_such_library", "ModuleNotFoundError at line 2 of mine.py"),
        ("Other = nn.Identity", "no class or function called Net"),
        ("def Net(width): pass", "cannot be built .*width"),
        ("Net = dict", "gives a dict"),
        ("def Net(): return nn.Conv2d(9, 3, 3)", r"gives \(1, 3, 62, 62\) for \(1, 9, 64, 64\)"),
        ("def Net(): return nn.Conv2d(48, 12, 1)", r"fails on an input of \(1, 9, 64, 64\).*reads"),
        ("def Net(): return nn.Conv2d(9, 3, 1).requires_grad_(False)", "no weights to train"),
        ("class Net(nn.Identity): reads = 'frames'", "reads 'frames'"),
        ("class Net(nn.Identity): multiple = 0", "impossible multiple"),
        ("def Net(): it = nn.Identity(); it.reads = 'merge'; return it", "set Net.reads instead"),
    ],
)
def test_a_broken_network_is_named_before_any_work(code, cause):
    Path("mine.py").write_text(f"from torch import nn\n{code}\n", "utf-8-sig")
    with pytest.raises(InputError, match=cause):
        invoke("train", "mine.py:Net", "-o", "run")
    assert not Path("run").exists()


def test_bench_compares_a_network_of_ones_own_with_the_second_pass_and_notices_an_edit(scenes):
    shutil.copy(EXAMPLES / "tiny.py", code := Path("a|b $x$.py"))
    line = "bench", f"{code}:Net", "best", "-o", "out", "--data", scenes, "--size", "64x64", "--minutes", 0.002
    invoke(*line, "--cpu-time")
    own, best = (row.strip("| ").split(" | ") for row in Path("out/table.md").read_text().splitlines()[2:4])
    assert (own[0], own[4], best[:2]) == ("a-b-x-Net", "69,356", ["best", "-"])
    assert float(best[2]) > float(own[2]) + 10
    code.write_text(code.read_text().replace("GELU", "ReLU"))
    with pytest.raises(OutputError, match="other code"):
        invoke(*line, "--cpu-time")


def foreign_file(path, sides=("batch", 9, "h", "w"), outputs=3, dtype=np.float32):
    """Write a network that gives the first frames as they are."""
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    nodes = [helper.make_node("Cast", ["x"], ["f"], to=TensorProto.FLOAT), helper.make_node("Conv", ["f", "w"], ["y"])]
    ports = [helper.make_tensor_value_info(*port) for port in (("x", kind, sides), ("y", TensorProto.FLOAT, None))]
    weight = numpy_helper.from_array(np.eye(outputs, sides[1], dtype="f")[..., None, None], "w")
    graph = helper.make_graph(nodes, "foreign", ports[:1], ports[1:], [weight])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    save(model, path, save_as_external_data=True, size_threshold=0, location=f"{Path(path).name}.data")
    return path


def test_a_foreign_onnx_file_predicts_in_either_colour_order_and_is_counted(scenes):
    frames = np.dstack([tifffile.imread(scenes / f"Scene-000-in-{index}.tif") for index in range(3)])
    Path("models").mkdir()
    invoke("predict", scenes, "-o", "rgb", "--model", foreign_file("models/a.onnx"), "--float")
    invoke("predict", scenes, "-o", "bgr", "--model", foreign_file("b.onnx", dtype=np.float16), "--float", "--bgr")
    assert np.array_equal(tifffile.imread("rgb/Scene-000-out.tif"), frames)
    assert tifffile.imread("bgr/Scene-000-out.tif") == pytest.approx(frames[..., ::-1], abs=1e-3)
    (budget,) = json.loads(invoke("budget", "models/a.onnx", "--json"))
    assert (budget["parameters"], budget["flops"]) == (27, 27 * 768 * 1536)
    for name, changes, cause in (
        ("c.onnx", {"sides": (1, 4, "h", "w")}, r"must read floats of \(1, 9, H, W\)"),
        ("d.onnx", {"sides": (1, 9, 768, 1536)}, "fails on frames of 32x32"),
        ("e.onnx", {"outputs": 4}, r"must give floats of \(1, 3, H, W\)"),
    ):
        with pytest.raises(InputError, match=cause):
            load_model(foreign_file(name, **changes)).run(np.zeros((9, 32, 32), np.float32))
