"""Every block of code in the researchers' pages runs as it is written. Only the defaults are made small."""

import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from conftest import leaves
from test_own_network import foreign_file
from typer.testing import CliRunner
from version1.seven import drawn_weights

from burstfuse.cli import app
from burstfuse.lab import recipe
from burstfuse.lab.released import released_names

ROOT = Path(__file__).parents[1]
SMALL_DEFAULTS = {"simulate": {"size": "96x128"}, "export": {"size": "96x128"}, "train": {"steps": 3}}
MODULES = {"tensorboard": ["tensorboard.main", "--inspect"], "torchrun": ["torch.distributed.run"]}


def shrunk(*arguments, load=recipe.load_recipe, **changes):
    """Load a recipe, and cut its crops, batches and simulated bursts. A folder's split stays as it is."""
    whole = load(*arguments, **changes)
    stages = tuple(stage.model_copy(update={"crop": None, "batch": None}) for stage in whole.stages)
    data = whole.data.model_copy(update={"bursts": 2, "size": 64} | ({} if whole.data.folder else {"validation": 1}))
    return whole.model_copy(update={"crop": (16, 16), "batch": 1, "stages": stages, "data": data, "precision": "no"})


def run_line(line):
    program, *words = shlex.split(line, comments=True)
    if program == "burstfuse":
        done = CliRunner().invoke(app, words, catch_exceptions=False, default_map=SMALL_DEFAULTS)
        assert done.exit_code == 0, (line, done.output)
        assert "-o" not in words or Path(words[words.index("-o") + 1]).exists(), line
    elif program == "pip":  # The tests already run in such an install.
        extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
        assert words in [["install", f".[{extra}]"] for extra in extras]
    else:
        subprocess.run([sys.executable, "-m", *MODULES[program], *words], check=True)


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    """What the pages take for granted, and the scenes that the guide begins by simulating."""
    folder = tmp_path_factory.mktemp("desk")
    shutil.copytree(ROOT / "examples", folder / "examples")
    (folder / "photos").mkdir()
    cv2.imwrite(str(folder / "photos" / "photo.png"), (255 * leaves() ** 0.45).astype(np.uint8))
    names = released_names("unet")
    torch.save(
        {f"module.{names[key]}": it for key, it in drawn_weights("unet").items()}, folder / "Ckpt_0_Organizer_team.pth"
    )
    foreign_file(folder / "foreign.onnx")
    yield folder
    shutil.rmtree(folder)


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", (ROOT / "docs" / page).read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", ["researchers.md", "training.md", "own-network.md"])
def test_a_page_runs(desk, monkeypatch, page):
    monkeypatch.chdir(desk)
    monkeypatch.syspath_prepend(desk)
    monkeypatch.setattr(recipe, "load_recipe", shrunk)
    for folder in ("train", "test", "runs"):
        shutil.rmtree(folder, ignore_errors=True)
    opening = [] if page == "researchers.md" else blocks("researchers.md")[:1]
    assert len(blocks(page)) > 4
    for language, text in opening + blocks(page):
        if file := re.match(r"# (\w+\.\w+)\n", text):
            Path(file[1]).write_text(text)
        elif language == "python":
            exec(text, {})
        else:
            for line in text.splitlines():
                run_line(line)
