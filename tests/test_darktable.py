"""darktable's plug-in: installing it, the merge that it runs, and both in darktable itself."""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from signal import SIGKILL, SIGTERM

import pytest
from apps import PATIENCE_S, wait_for, write_bracket
from conftest import command, invoke, needs

from burstfuse import OutputError
from burstfuse.darktable import job

ODD = 'it\'s "$HOME" `touch made` $(touch made) <&>'
# Selects the images that a file lists. Once there is one more, it tells the leader of each one's group.
DRIVER = """
local dt = require "darktable"
dt.control.dispatch(function()
  while not dt.gui.current_view() do dt.control.sleep(50) end
  local images = {}
  for path in io.lines(os.getenv("FRAMES")) do table.insert(images, dt.database.import(path)) end
  dt.gui.selection(images)
  dt.print_log("selected")
  while #dt.database == #images or #images[1]:get_group_members() <= #images or images[1].group_leader == images[1] do
    dt.control.sleep(50)
  end
  dt.control.sleep(200)
  for _, image in ipairs(dt.database) do dt.print_log("led by " .. image.group_leader.filename) end
  dt.print_log("told")
end)
"""


@contextmanager
def running(line, ending, **options):
    with subprocess.Popen(list(map(str, line)), **options) as process:
        try:
            yield process
        finally:
            process.send_signal(ending)


def odd_frames(folder, _):
    return write_bracket(folder, ODD, 0, (192, 256))


def nikon_frames(folder, request):
    shutil.copytree(request.getfixturevalue("real") / "nikon-d5000-bracket", folder, copy_function=shutil.copyfile)
    folder.chmod(0o755)
    return sorted(folder.iterdir())


@needs("darktable")
@needs("Xvfb")
@needs("xdotool")
@pytest.mark.parametrize("make_frames", [odd_frames, nikon_frames])
def test_darktable_merges_imports_and_groups_the_selected_images(tmp_path, monkeypatch, request, make_frames):
    frames, config, log = make_frames(tmp_path / ODD, request), tmp_path / "config", tmp_path / "log"
    cache, python = tmp_path / f"cache {ODD}", tmp_path / f"python {ODD}"
    for folder in (config, cache):
        folder.mkdir()
    python.write_text(f'#!/bin/sh\nexec "{sys.executable}" "$@"\n')
    python.chmod(0o755)
    (tmp_path / "frames").write_text("".join(f"{path}\n" for path in frames))
    (config / "luarc").write_text(DRIVER)
    (config / "shortcutsrc").write_text("F9=lua/merge with burstfuse\n")
    with monkeypatch.context() as patch:
        patch.setattr(sys, "executable", str(python))
        invoke("darktable", "install", "--configdir", config)

    with running(["Xvfb", "-displayfd", 1, "-nolisten", "tcp"], SIGTERM, stdout=subprocess.PIPE, text=True) as screen:
        variables = {"DISPLAY": f":{screen.stdout.readline().strip()}", "FRAMES": str(tmp_path / "frames")}
        options = {"env": os.environ | variables | {"NO_AT_BRIDGE": "1"}, "cwd": tmp_path}
        line = ["darktable", "--configdir", config, "--cachedir", cache, "--library", ":memory:", "-d", "lua"]
        # darktable takes no notice of SIGTERM.
        with log.open("w") as file, running(line, SIGKILL, stdout=file, stderr=file, **options):
            wait_for(lambda: "LUA selected" in log.read_text())
            press = "search --sync --onlyvisible --class darktable mousemove 500 300 sleep 0.5 key --window 0 F9"
            subprocess.run(["xdotool", *press.split()], check=True, timeout=PATIENCE_S, **options)
            wait_for(lambda: "LUA told" in log.read_text())

    (merged,) = frames[0].parent.glob("*_x3.dng")
    assert log.read_text().count(f"led by {merged.name}\n") == 4
    command("merge", *frames, "-o", tmp_path / "command.dng").check_returncode()
    assert merged.read_bytes() == (tmp_path / "command.dng").read_bytes()
    assert not [*tmp_path.rglob("made"), *cache.glob("burstfuse-*")]


@pytest.mark.parametrize(
    "own", [b"", b'require "mine"\r\nreturn 1', b"\xef\xbb\xbflocal a = {\n}", b"#!lua\n-- \xff\n"]
)
def test_installing_twice_and_removing_leaves_the_users_luarc_as_it_was(tmp_path, monkeypatch, own):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    (tmp_path / "kept.lua").write_bytes(own)
    (config := tmp_path / "darktable").mkdir()
    (config / "luarc").symlink_to(tmp_path / "kept.lua")
    for _ in range(2):
        invoke("darktable", "install")
    assert (tmp_path / "kept.lua").read_bytes().count(b"burstfuse") == 1
    assert "Removed" in invoke("darktable", "remove")
    assert ((config / "luarc").read_bytes(), list((config / "lua").iterdir())) == (own, [])
    assert "not installed" in invoke("darktable", "remove")


@pytest.mark.parametrize("action", ["install", "remove"])
def test_someone_elses_script_of_our_name_is_left_alone(tmp_path, action):
    (tmp_path / "lua").mkdir()
    (tmp_path / "lua" / "burstfuse.lua").write_text("-- mine")
    with pytest.raises(OutputError, match="move it away"):
        invoke("darktable", action, "--configdir", tmp_path)
    assert (tmp_path / "lua" / "burstfuse.lua").read_text() == "-- mine"


def status_after(folder, paths):
    (folder / "job").write_bytes(b"".join(os.fsencode(path) + b"\0" for path in paths))
    job.run_job(folder / "job")
    return os.fsdecode((folder / "job.status").read_bytes()).split("\0")[:-1]


def test_merging_a_group_again_passes_over_its_merge_and_jpegs_and_replaces_nothing(tmp_path):
    frames = write_bracket(tmp_path, os.fsdecode(b"a\n\xff"), 0)
    _, first = status_after(tmp_path, frames)
    state, second = status_after(tmp_path, [first, *frames[::-1], frames[0], tmp_path / "a.jpg"])
    assert (state, second) == ("done", first.replace("_x3", "_2_x3"))
    assert (tmp_path / first).read_bytes() == (tmp_path / second).read_bytes()


def test_a_bad_frame_gets_one_line_and_removing_the_job_cancels_it(tmp_path, monkeypatch):
    frames = write_bracket(tmp_path / "card", "a", 0)
    assert status_after(tmp_path, [*frames, tmp_path / "b.dng"]) == [
        "failed",
        f"{tmp_path}/b.dng does not exist; check the path.",
    ]
    monkeypatch.setattr(job, "fuse", lambda burst, fuse=job.fuse: (tmp_path / "job").unlink() or fuse(burst))
    state, per_cent = status_after(tmp_path, frames)
    assert (state, 0 < int(per_cent) < 50, sorted(frames[0].parent.iterdir())) == ("working", True, frames)
