import json
import os
import pty
import signal
import subprocess
import sys
from resource import RLIMIT_FSIZE, setrlimit

import cv2
import numpy as np
import pytest
from conftest import HANDHELD, command, flat, invoke, leaves, photograph

from burstfuse import InputError, OutputError, fuse, read_burst
from burstfuse.simulate.files import save_frames


def test_merge_reports_what_it_wrote_and_dropped(card, tmp_path):
    save_frames(photograph(flat(9, (96, 128)), (1,)).burst.frames, tmp_path)
    (tmp_path / "frame-0.dng").rename(card / "white\x1b[2J.dng")
    done = command("merge", card, "-o", tmp_path / "out.dng")
    assert done.returncode == 0
    assert "3 of 4 frames" in done.stdout
    assert len(done.stdout.splitlines()) == 1
    assert "white\\x1b[2J.dng was left out: it is clipped all over" in done.stderr


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (None, "does not exist"),
        (lambda data: b"", "is empty"),
        (lambda data: data[: len(data) // 2], "cut short"),
        (lambda data: data[:100], "cut short|truncated"),
        (lambda data: cv2.imencode(".jpg", np.zeros((64, 64, 3), np.uint8))[1].tobytes(), "not a RAW file"),
    ],
)
def test_bad_input_gets_one_line_and_no_output(card, tmp_path, damage, cause):
    if damage:
        (tmp_path / "bad.dng").write_bytes(damage((card / "frame-0.dng").read_bytes()))
    done = command("merge", card, tmp_path / "bad.dng", "-o", tmp_path / "out.exr")
    (line,) = done.stderr.splitlines()
    assert (done.returncode, done.stdout) == (1, "")
    assert "bad.dng" in line
    assert any(words in line for words in cause.split("|"))
    assert not list(tmp_path.glob("*out*"))


def test_a_second_run_in_the_same_folder_does_not_merge_the_first_result(card):
    invoke("merge", card, "-o", card / "merged.dng")
    assert "3 of 3 frames" in invoke("merge", card, "-o", card / "merged.jpg")
    assert "3 of 3 frames" in invoke("merge", card, "-o", card / "merged.dng", "--force")
    with pytest.raises(OutputError, match="one of the inputs"):
        invoke("merge", card, "-o", card / "frame-0.dng", "--force")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["-o", "a.gif"], "no known format"),
        (["-o", "nowhere/a.dng"], "folder does not exist"),
        (["-o", "a.dng", "--reference", "3"], "from 0 to 2"),
        (["-o", "a.dng", "--exposures", "1,x"], "not a list of numbers"),
        (["-o", "a.dng", "--cfa", "RGGB"], "states its own pattern"),
        (["-o", "a.dng", "--model", "gone.onnx"], "gone.onnx is missing"),
        (["-o", "a.dng", "--model", "mine.onnx", "--fast"], "leave out --fast or --model"),
        (["-o", "a.jpg", "--dng", "mosaic"], r"--dng has no effect on a \.jpg"),
        (["-o", "a.exr", "--tone", "0"], "--tone has no effect"),
        (["-o", "a" * 300 + ".dng"], "cannot be written"),
    ],
)
def test_bad_options(card, monkeypatch, options, message):
    monkeypatch.chdir(card.parent)
    with pytest.raises((InputError, OutputError), match=message):
        invoke("merge", card, *options)


@pytest.mark.parametrize("name", ["a.dng", "a.exr", "a.tif", "a.png"])
def test_a_full_disk_gets_one_line_and_leaves_no_partial_file(card, tmp_path, name):
    invoke("merge", card, "-o", tmp_path / name)
    (out := tmp_path / "out").mkdir()
    done = command("merge", card, "-o", out / name, preexec_fn=lambda: setrlimit(RLIMIT_FSIZE, (4096, 4096)))
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1
    assert f"{name} cannot be written" in line
    assert not list(out.iterdir())


@pytest.mark.parametrize("ending", [signal.SIGHUP, signal.SIGTERM])
def test_a_signal_while_writing_leaves_no_partial_file(card, tmp_path, ending):
    script = f"""
import signal, burstfuse.cli, burstfuse.formats.write.save
signal.signal({ending}, signal.SIG_DFL)
burstfuse.formats.write.save.write_exr = lambda *_: signal.raise_signal({ending})
burstfuse.cli.main()
"""
    done = subprocess.run(
        [sys.executable, "-c", script, "merge", card, "--fast", "-o", tmp_path / "a.exr"], check=False
    )
    assert (done.returncode, list(tmp_path.iterdir())) == (128 + ending, [card])


def test_the_library_takes_the_models_name_as_the_command_does(card):
    burst = read_burst(card)
    assert np.array_equal(fuse(burst, model="default").camera_rgb, fuse(burst).camera_rgb)


def test_memory_is_known_without_the_modules_that_windows_lacks():
    code = """
import os, sys, psutil
sys.modules["resource"] = None
del os.sysconf
import burstfuse.lab.bench, burstfuse.runtime.limits
assert 1e8 < burstfuse.runtime.limits.memory_bytes() < 1e15
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_result_does_not_depend_on_the_number_of_threads(tmp_path):
    save_frames(photograph(leaves((480, 512)), (1, 0.25, 4), HANDHELD).burst.frames, tmp_path / "card")
    for count in (1, 3):
        assert command("merge", tmp_path / "card", "-o", tmp_path / f"{count}.dng", "--threads", count).returncode == 0
    assert (tmp_path / "1.dng").read_bytes() == (tmp_path / "3.dng").read_bytes()


def test_merging_starts_no_telemetry(card, tmp_path):
    (home := tmp_path / "home").mkdir()
    inherited = {key: value for key, value in os.environ.items() if not key.startswith(("ORT_", "XDG_", "CI"))}
    assert command("merge", card, "-o", tmp_path / "a.dng", env=inherited | {"HOME": str(home)}).returncode == 0
    assert not list(home.rglob("*onnxruntime*"))


def test_inspect(card):
    facts = json.loads(invoke("inspect", card, "--json"))
    assert (facts["reference"], facts["cfa"], facts["width"]) == (0, "RGGB", 128)
    assert [frame["exposure"] for frame in facts["frames"]] == pytest.approx([1, 0.25, 4], rel=0.01)
    assert [line.split()[-1] for line in invoke("inspect", card).splitlines()[-3:]] == ["reference", "merged", "merged"]


def test_demo(tmp_path):
    invoke("demo", "-o", tmp_path)
    assert len(read_burst(tmp_path / "frames").frames) == 9
    before, after = np.hsplit(cv2.imread(str(tmp_path / "before-after.jpg"))[-340:-10].astype(np.float32), 2)
    grain = [np.percentile(np.abs(cv2.Laplacian(half, -1, ksize=5)), 25) for half in (before, after)]
    assert grain[1] < 0.8 * grain[0]
    with pytest.raises(OutputError, match="--force"):
        invoke("demo", "-o", tmp_path)


def test_the_first_run_says_that_it_compiles_and_shows_progress_on_a_terminal(tmp_path):
    save_frames(photograph(leaves((64, 64)), (1,)).burst.frames, tmp_path)
    line = [sys.executable, "-m", "burstfuse", "inspect", tmp_path]
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    ours, theirs = pty.openpty()
    subprocess.run(line, stdout=subprocess.DEVNULL, stderr=theirs, env=environment, check=True)
    shown = os.read(ours, 65536).decode()
    assert shown.count("Compiling") == 1
    assert "Calibrating [" in shown
    assert command("inspect", tmp_path, env=environment).stderr == ""


def test_help_loads_nothing_heavy():
    code = (
        "import sys, burstfuse.cli; assert not {'numpy', 'numba', 'torch', 'starlette', 'uvicorn'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_asking_for_a_gpu_that_is_not_there_gets_one_line_and_no_output(card, tmp_path):
    done = command(
        "merge", card, "-o", tmp_path / "a.dng", "--device", "cuda", env=os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    )
    assert done.returncode == 1
    assert len(done.stderr.splitlines()) == 1
    assert "GPU; leave out --device cuda" in done.stderr
    assert not (tmp_path / "a.dng").exists()
