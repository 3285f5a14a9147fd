import json
import os
import shutil
import signal
import socket
import subprocess
import sys

import numpy as np
import pytest
import tifffile
import torch
from conftest import invoke
from safetensors.torch import save_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from burstfuse import BurstfuseError, InputError, OutputError
from burstfuse.lab import run as run_module
from burstfuse.lab.checkpoint import load_checkpoint
from burstfuse.lab.optimiser import build_optimiser, learning_rate
from burstfuse.lab.recipe import BUILT_IN, Optimiser, load_recipe
from burstfuse.lab.split import split_scenes
from burstfuse.lab.train import train
from burstfuse.lab.weights import trained_network

SMALL = "crop = 32\nbatch = 2\n"
SIMULATED = "[data]\nbursts = 4\nsize = 64\nvalidation = 1\n"
MUON = '[optimiser]\nname = "muon"\nlearning_rate = 5e-3\nwarmup_steps = 5\n'
ONE_THREAD = os.environ | {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}


# The command, which also prints how long each barrier that it meets would wait.
WITH_BARRIERS = """
import torch
from torch import distributed
from burstfuse.cli import main

def barrier(group=None, *arguments, real=distributed.barrier, **more):
    backend = (group or distributed.group.WORLD)._get_backend(torch.device("cpu"))
    print("barrier", backend.options._timeout.total_seconds(), flush=True)
    return real(group, *arguments, **more)

distributed.barrier = barrier
main()
"""


def recipe_file(folder, text):
    (folder / "recipe.toml").write_text(text)
    return folder / "recipe.toml"


def train_line(recipe, folder):
    return [sys.executable, "-m", "burstfuse", "train", recipe, "-o", folder]


def official(scenes):
    return f"[data]\nfolder = {json.dumps(str(scenes))}\nvalidation = 1\n"


def test_a_killed_run_resumes_to_the_uninterrupted_result(tmp_path):
    stages = 'stages = [{ freeze = ["down"] }, { crop = 48 }]\n'
    recipe = recipe_file(tmp_path, f"steps = 120\ncheckpoint_steps = 20\n{SMALL}{stages}{SIMULATED}{MUON}")
    subprocess.run(train_line(recipe, tmp_path / "whole"), check=True, env=ONE_THREAD)
    with subprocess.Popen(train_line(recipe, tmp_path / "killed"), stdout=subprocess.PIPE, env=ONE_THREAD) as process:
        assert process.stdout.readline().startswith(b"Step 20")
        process.send_signal(signal.SIGKILL)
    assert load_checkpoint(tmp_path / "killed")[0].step < 120
    subprocess.run(train_line(recipe, tmp_path / "killed"), check=True, env=ONE_THREAD)
    torch.testing.assert_close(*(load_checkpoint(tmp_path / name)[1] for name in ("whole", "killed")), atol=0, rtol=0)
    curves = EventAccumulator(str(tmp_path / "whole" / "curves")).Reload()
    scores = [event.value for event in curves.Scalars("validation PSNR")]
    assert len(scores) == 6
    assert scores[-1] > scores[0] + 0.3
    assert curves.Tags()["images"]


def test_two_processes_train_one_network(tmp_path):
    recipe = recipe_file(tmp_path, f'steps = 6\nstages = [{{ freeze = ["down"] }}, {{}}]\n{SMALL}{SIMULATED}')
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = str(server.getsockname()[1])
    shared = ONE_THREAD | {
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": port,
        "WORLD_SIZE": "2",
        "GLOO_SOCKET_IFNAME": "lo",
    }
    line = [sys.executable, "-c", WITH_BARRIERS, "train", recipe, "-o", tmp_path / "two"]
    ranks = [
        subprocess.Popen(line, env=shared | {"RANK": rank, "LOCAL_RANK": rank}, stdout=subprocess.PIPE, text=True)
        for rank in "01"
    ]
    printed = [rank.communicate(timeout=200)[0] for rank in ranks]
    assert [rank.returncode for rank in ranks] == [0, 0]
    # The second waits while the first prepares the examples, and again while it validates.
    waits_s = [float(line.split()[1]) for line in printed[1].splitlines() if line.startswith("barrier")]
    assert len(waits_s) == 2
    assert min(waits_s) > 24 * 3600
    train(load_recipe(str(recipe)), tmp_path / "one")
    (header, two), (_, one) = load_checkpoint(tmp_path / "two"), load_checkpoint(tmp_path / "one")
    assert header.step == 6
    # The second process's crops went into the gradient.
    assert not torch.allclose(one["optimiser"]["head.weight/exp_avg"], two["optimiser"]["head.weight/exp_avg"], 0.05)


def test_fine_tuning_on_official_scenes_gives_a_model_for_predict_and_merge(tmp_path, scenes, card):
    recipe = recipe_file(tmp_path, f"{SMALL}{official(scenes)}")
    invoke("train", recipe, "-o", tmp_path / "run", "--start-from", "default", "--minutes", 0.002)
    header, groups = load_checkpoint(tmp_path / "run")
    assert header.seconds >= 0.12
    torch.testing.assert_close(groups["ema"], trained_network("default")[1].state_dict(), atol=0.02, rtol=0)
    invoke("predict", scenes, "-o", tmp_path / "out", "--model", tmp_path / "run")
    assert json.loads(invoke("score", tmp_path / "out", scenes, "--json"))["psnr"] > 30
    invoke("merge", card, "-o", tmp_path / "a.jpg", "--model", tmp_path / "run")
    with pytest.raises(OutputError, match="another seed"):
        train(load_recipe(str(recipe), seed=1, start_from="default"), tmp_path / "run")


def test_a_challenge_network_trains_exports_and_predicts(tmp_path, scenes, card):
    invoke(
        "train", recipe_file(tmp_path, f'extends = "unet-short"\nsteps = 2\n{official(scenes)}'), "-o", tmp_path / "run"
    )
    invoke("export", tmp_path / "run", "-o", tmp_path / "unet.onnx", "--size", "64x96")
    scores = []
    for model in ("run", "unet.onnx"):
        invoke("predict", scenes, "-o", tmp_path / f"{model}.zip", "--model", tmp_path / model)
        scores.append(json.loads(invoke("score", tmp_path / f"{model}.zip", scenes, "--json"))["psnr"])
    assert scores[0] == pytest.approx(scores[1], abs=0.01)
    with pytest.raises(InputError, match="nine mosaics"):
        invoke("merge", card, "-o", tmp_path / "a.jpg", "--model", tmp_path / "unet.onnx")
    with pytest.raises(InputError, match="another network"):
        invoke("train", "default-short", "-o", tmp_path / "other", "--start-from", tmp_path / "run")


def test_stages_pretrain_flow_then_a_draft_and_then_freeze_the_alignment(tmp_path):
    text = 'extends = "rasd"\nsteps = 3\ncheckpoint_steps = 1\ncrop = 16\nbatch = 1\n'
    text += 'stages = [{ task = "flow" }, { task = "draft" }, { freeze = ["alignment"] }]\n'
    recipe, states = load_recipe(str(recipe_file(tmp_path, text + SIMULATED))), []
    parts = (
        "alignment.spynet.levels.5.8.bias",
        "alignment.fusion.0.bias",
        "draft_head.0.weight",
        "restoration.0.weight",
    )

    def note(report):
        weights = load_checkpoint(tmp_path / "run")[1]["network"]
        states.append([weights[part] for part in parts])
        if report.step == 2:
            with pytest.raises(InputError, match="draft stage"):
                trained_network(str(tmp_path / "run"))

    train(recipe, tmp_path / "run", note)
    changed = [[not torch.equal(*pair) for pair in zip(*states[step : step + 2], strict=True)] for step in (0, 1)]
    assert changed == [[True, True, True, False], [False, False, False, True]]


def test_a_diverging_run_stops_and_keeps_its_last_good_checkpoint(tmp_path, monkeypatch):
    monkeypatch.setattr(run_module, "learning_rate", lambda _, peak, step, progress: 1e30 if step >= 5 else peak)
    recipe = load_recipe(str(recipe_file(tmp_path, f"steps = 20\ncheckpoint_steps = 2\n{SMALL}{SIMULATED}")))
    with pytest.raises(BurstfuseError, match=r"diverged at step 6 and .* keeps the last good"):
        train(recipe, tmp_path / "run")
    assert load_checkpoint(tmp_path / "run")[0].step == 4


def test_schedules():
    cosine = Optimiser(warmup_steps=3, final_learning_rate=0.1)
    assert [learning_rate(cosine, 1, *at) for at in ((0, 0), (9, 0.5), (9, 1))] == pytest.approx([0.25, 0.55, 0.1])
    steps = Optimiser(warmup_steps=0, decay="steps", decay_steps=10, final_learning_rate=0.2)
    assert [learning_rate(steps, 1, step, 0) for step in (9, 10, 99)] == [1, 0.5, 0.2]


def test_darkir_fusion_has_one_cosine_over_its_stages(tmp_path, monkeypatch):
    rates = []
    monkeypatch.setattr(run_module, "learning_rate", lambda *at: rates.append(learning_rate(*at)) or rates[-1])
    text = 'extends = "darkir-fusion"\nsteps = 4\ncrop = 16\nbatch = 1\n'
    text += 'stages = [{ task = "guided" }, { task = "guided" }]\n'
    train(load_recipe(str(recipe_file(tmp_path, f"{text}{SIMULATED}[optimiser]\nwarmup_steps = 0"))), tmp_path / "run")
    assert rates == pytest.approx(1e-3 * (1 + np.cos(np.pi * np.arange(4) / 4)) / 2, rel=1e-3)


def test_muon_skips_an_overflow_and_unscales_under_a_loss_scaler():
    def trained(scaler, factors):
        torch.manual_seed(0)
        network, inputs = torch.nn.Linear(8, 8), torch.rand(4, 8)
        optimiser = build_optimiser(network, Optimiser(name="muon"))
        for factor in factors:
            scaler.scale(factor * network(inputs).square().mean()).backward()
            scaler.step(optimiser)
            scaler.update()
            optimiser.zero_grad()
        return network.state_dict()

    # The overflow halves the scale, which would weigh the two good steps unequally if it were left in.
    plain = trained(torch.amp.GradScaler("cpu", enabled=False), (1, 1))
    torch.testing.assert_close(trained(torch.amp.GradScaler("cpu"), (1, float("inf"), 1)), plain, atol=1e-6, rtol=0)


def test_the_best_weights_outlast_worse_ones_and_a_resumption(tmp_path, monkeypatch):
    scores = iter([30, 33, 31, 32, 34])
    monkeypatch.setattr(run_module.Run, "validate", lambda *_: (next(scores), torch.zeros(3, 4, 4)))
    recipe, run = str(recipe_file(tmp_path, f"checkpoint_steps = 1\n{SMALL}{SIMULATED}")), tmp_path / "run"
    second = load_checkpoint(train(load_recipe(recipe, steps=2), run))[1]["ema"]
    train(load_recipe(recipe, steps=4), run)
    torch.testing.assert_close(trained_network(str(run / "best.safetensors"))[1].state_dict(), second, atol=0, rtol=0)
    assert (load_checkpoint(run / "best.safetensors")[0].step, load_checkpoint(run)[0].step) == (2, 4)
    train(load_recipe(recipe, steps=5), run)
    assert load_checkpoint(run / "best.safetensors")[0].best_psnr_db == 34


def test_the_chosen_scenes_are_validated_on_and_never_trained_on(scenes, tmp_path, monkeypatch):
    def which(answer):
        truths = [tifffile.imread(path).astype(np.float16) for path in sorted(scenes.glob("*-gt.tif"))]
        return [np.array_equal(answer, truth) for truth in truths].index(True)

    trained, validated = set(), []

    def random_batch(store, reads, indices, *rest, real=run_module.random_batch):
        trained.update(which(store.answer[index]) for index in indices)
        return real(store, reads, indices, *rest)

    def whole(store, index, device, real=run_module.whole):
        validated.append(which(store.answer[index]))
        return real(store, index, device)

    monkeypatch.setattr(run_module, "random_batch", random_batch)
    monkeypatch.setattr(run_module, "whole", whole)
    recipe = recipe_file(tmp_path, 'network = "unet"\ncrop = 16\nsteps = 1')
    invoke("train", recipe, "--data", scenes, "--validation", "1, 3-3", "-o", tmp_path / "run")
    assert (trained, validated) == ({0, 2}, [1, 3])


def test_validation_takes_a_folder_and_fits_a_small_set_unless_it_is_chosen(scenes, tmp_path):
    shutil.copytree(scenes, tmp_path / "val")
    data = load_recipe(str(recipe_file(tmp_path, '[data]\nvalidation = "val"')), folder=scenes).data
    held, others = split_scenes(data.folder, data.validation)
    assert ({it.truth.parent for it in held}, len(others)) == ({tmp_path / "val"}, 4)
    assert [load_recipe(name, folder=scenes).data.validation for name in ("rasd", "default")] == [1, 1]
    assert load_recipe("rasd", folder=scenes, validation="3").data.validation == 3
    assert load_recipe(str(recipe_file(tmp_path, "[data]\nvalidation = 3")), folder=scenes).data.validation == 3


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('extends = "unet"', "crop of 768x1536 does not fit scenes of 384x384"),
        ("crop = 80\n[data]\nfolder = SCENES", "crop of 80x80 does not fit scenes of 64x96"),
        ("[data]\nfolder = SCENES\nvalidation = 4", "no scene left to train on"),
        ('[data]\nfolder = SCENES\nvalidation = "2-4"', "no scene 4 to hold out"),
        ('[data]\nvalidation = "2-3"', "held out by their count"),
        ('[data]\nscenes = ["nowhere"]', "holds no photographs"),
        ('stages = [{}, { freeze = ["stem", "encoder", "decoder", "down", "up", "head", "direct"] }]', "Stage 2"),
        ('spynet = "flow.pth"', "has no SpyNet"),
        ("[options]\nwidth = 3", "default takes none"),
    ],
)
def test_a_recipe_that_cannot_run_writes_nothing(scenes, tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        invoke("train", recipe_file(tmp_path, text.replace("SCENES", json.dumps(str(scenes)))), "-o", tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("name", sorted(path.stem for path in BUILT_IN.glob("*.toml")))
def test_built_in_recipes_are_valid(name):
    later_parts = {"default-varied": "default-int8", "default-detailed": "default-int8"}
    assert load_recipe(name).network == later_parts.get(name, name.removesuffix("-short").removesuffix("-tune"))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("stpes = 3", "stpes is not a recipe key"),
        ("[optimiser]\nlr = 3", "optimiser.lr is not a recipe key"),
        ("", "is empty"),
        ("steps = -1", "steps is wrong"),
        ("steps = ", "not UTF-8 TOML"),
        ("version = 2", "version is wrong"),
        ('network = "vgg"', "no network called 'vgg'"),
        ('extends = "vgg"', "not built in"),
        ('stages = [{ task = "flow" }]', "default has no task 'flow'"),
    ],
)
def test_a_broken_recipe_is_named(tmp_path, text, cause):
    with pytest.raises(InputError, match=f"recipe.toml.*{cause}"):
        load_recipe(str(recipe_file(tmp_path, text)))


def test_a_checkpoint_of_version_1_opens_and_broken_ones_are_named(tmp_path):
    weights, path = trained_network("default")[1].state_dict(), tmp_path / "a.safetensors"
    tensors = {f"ema/{name}": value for name, value in weights.items()}
    header = {"version": 1, "features_version": 1, "network": "default", "recipe": {}, "step": 1, "crop": [80, 80]}
    save_file(tensors, path, {"burstfuse": json.dumps(header)})
    torch.testing.assert_close(trained_network(str(path))[1].state_dict(), weights)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(InputError, match=r"a\.safetensors is truncated"):
        trained_network(str(path))
    for metadata, cause in (({}, "not from burstfuse"), ({"burstfuse": json.dumps(header | {"version": 2})}, "later")):
        save_file(tensors, path, metadata)
        with pytest.raises(InputError, match=cause):
            trained_network(str(path))


def test_a_network_without_weights_writes_nothing(scenes, tmp_path):
    with pytest.raises(InputError, match="No trained weights are shipped for rasd"):
        invoke("predict", scenes, "-o", tmp_path / "out", "--model", "rasd")
    assert not list(tmp_path.iterdir())


def test_bench_writes_its_table_and_pictures_and_resumes(scenes, tmp_path):
    line = ["bench", "default", "unet", "-o", tmp_path, "--data", scenes, "--size", "64x64", "--minutes"]
    table = invoke(*line, 0.005)
    rows = {row.split()[0]: row.split() for row in table.splitlines()[1:3]}
    assert float(rows["default"][2]) > float(rows["unet"][2])
    assert rows["unet"][4:6] == ["7,700,931", "666"]
    assert all((tmp_path / name).stat().st_size for name in ("table.md", "plot.png", "crops.png"))
    assert invoke(*line, 0.005) == table
    with pytest.raises(OutputError, match="other settings"):
        invoke(*line, 1)
