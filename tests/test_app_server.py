"""What the app's server lets in, refuses and writes."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from apps import Refused, files_in, long_card, running_app, wait_for, write_bracket
from conftest import command, invoke


@pytest.fixture(scope="module")
def app():
    with running_app() as app:
        yield app
        assert app.stop() == 0
        assert len(app.process.stderr.readlines()) == 1  # Nothing here is a fault, to be logged.


@pytest.fixture
def library(app, tmp_path):
    """Two brackets, whose bursts have the numbers 0 and 3."""
    write_bracket(tmp_path / "card", "a", 0)
    write_bracket(tmp_path / "card" / "more", "b", 1)
    library = app.open(tmp_path / "card")
    defaults = dict.fromkeys(["bits", "dng", "quality", "long_side"])
    app.call("POST", "output", folder=str(tmp_path / "out"), format="jpg", changes=defaults)
    return library


def exported(app, library, **request):
    app.call("POST", f"{library}/export", **request)
    return app.finished("export")["counts"]


def by_the_shown_commands(app, library, folder):
    """Return what the plan's commands write, when they are pasted into a shell."""
    lines = [
        f'burstfuse() {{ "{sys.executable}" -m burstfuse "$@"; }}',
        *app.call("POST", f"{library}/plan")["commands"],
    ]
    subprocess.run(["bash", "-ec", "\n".join(lines)], check=True, cwd=folder.parent)
    return files_in(folder.rename(folder.with_name("by-command")))


def test_it_listens_on_this_machine_alone(app):
    listening = [it.laddr for it in psutil.Process(app.process.pid).net_connections() if it.status == "LISTEN"]
    assert listening == [("127.0.0.1", app.port)]


@pytest.mark.parametrize("path", ["/", "/main.js", "/api/status", "/nothing"])
def test_every_request_needs_the_key_or_its_cookie(app, path):
    cookie, *attributes = app.request("GET", f"/?{app.query}").getheader("Set-Cookie").split("; ")
    assert {"HttpOnly", "SameSite=Strict"} < set(attributes)
    assert app.request("GET", path, Cookie=cookie).status == (404 if path == "/nothing" else 200)
    for query in ("", "?key=", "?key=wrong", "?key=%C3%A9"):
        assert app.request("GET", path + query).status == 403
    assert app.request("GET", path, Cookie=cookie[:-1]).status == 403
    assert app.request("GET", path, Cookie=cookie, Sec_Fetch_Site="same-site").status == 403


@pytest.mark.parametrize(
    "header",
    [
        {"Host": "example.test:{}"},
        {"Host": "127.0.0.1:1"},
        {"Origin": "http://example.test"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ],
)
def test_a_foreign_host_or_origin_is_refused_even_with_the_key(app, header):
    headers = {name: value.format(app.port) for name, value in header.items()}
    response = app.request("POST", f"/api/folder?{app.query}", '{"path": "."}', **headers)
    assert (response.status, response.getheader("Set-Cookie")) == (403, None)


@pytest.mark.parametrize(
    ("path", "body", "message"),
    [
        ("bursts/0/settings", {"changes": {"denoise": 3}}, "Denoise: 3.0” is out of range"),
        ("bursts/0/settings", {"changes": {"denoise": float("nan")}}, "nan” is out of range"),
        ("bursts/0/settings", {"changes": {"scale": 1.5}}, "cannot be 1.5"),
        ("bursts/0/settings", {"changes": {"wb": [1]}}, "White balance"),
        ("bursts/0/settings", {"changes": {"wb": [0, 1]}}, "between 0.05 and 20"),
        ("bursts/0/settings", {"changes": {"model": "mine.onnx"}}, "not a setting"),
        ("bursts/0/settings", {"changes": {"fast": True, "best": True}}, "leave out one"),
        ("bursts/0/settings", {}, "is no dict"),
        ("bursts/1/picture", {}, "choose it again"),
        ("bursts/0/picture", {"view": [0, 0, 2, 1]}, "leaves the picture"),
        ("bursts/0/reference", {"file": 4, "index": 0}, "not in the merge"),
        ("bursts/0/split", {"file": 0}, "not a later frame"),
        ("bursts/0/leave-out", {"file": 6, "is_out": True}, "no file number 6"),
        ("join", {"bursts": [0, 0]}, "takes two"),
        ("export", {"bursts": []}, "no burst to export"),
    ],
)
def test_a_bad_request_gets_one_line_and_changes_nothing(app, library, path, body, message):
    before = app.call("GET", library)
    with pytest.raises(Refused, match=message):
        app.call("POST", f"{library}/{path}", **body)
    assert app.call("GET", library) == before


def test_a_request_that_is_no_json_object_is_refused(app):
    for body in ("{", "[]", b"\xff"):
        response = app.request("POST", f"/api/open?{app.query}", body)
        assert (response.status, list(json.loads(response.data))) == (400, ["error"])


@pytest.mark.parametrize(("kind", "flags"), [("dng", "--dng mosaic"), ("tif", ""), ("jpg", "--quality 80 --tone 0.5")])
def test_exporting_all_gives_batchs_files(app, library, tmp_path, kind, flags):
    app.call("POST", f"{library}/bursts/3/settings", changes={"tone": 0.5, "exposure_ev": -1, "defringe": False})
    app.call("POST", f"{library}/bursts/3/apply-to-all")
    app.call("POST", "output", format=kind, changes={"dng": "mosaic", "quality": 80})
    plan, flags = app.call("POST", f"{library}/plan"), f"--format {kind} --no-defringe --exposure -1 {flags}".split()
    assert plan["unused"] == ["Local tone"] * (kind != "jpg")
    (line,) = plan["commands"]
    assert sorted(line.split()) == sorted(
        map(str, ["burstfuse", "batch", tmp_path / "card", "-o", tmp_path / "out", *flags])
    )
    assert exported(app, library)["written"] == 2
    invoke("batch", tmp_path / "card", "-o", tmp_path / "batch", *flags)
    assert files_in(tmp_path / "out") == files_in(tmp_path / "batch")


def test_the_shown_commands_survive_any_name(app, library, tmp_path):
    write_bracket(tmp_path / "odd" / "it's $(touch made) *", os.fsdecode(b'-"\n\xe9`a`'), 0)
    library = app.open(tmp_path / "odd")
    app.call("POST", f"{library}/bursts/0/reference", file=2, index=0)
    app.call("POST", f"{library}/bursts/0/leave-out", file=0, is_out=True)
    app.call("POST", f"{library}/bursts/0/settings", changes={"wb": [2.12345, 1.5], "moving": "blur", "sharpen": 0})
    assert " --reference 1 " in app.call("POST", f"{library}/plan")["commands"][-1]
    expected = by_the_shown_commands(app, library, tmp_path / "out")
    assert exported(app, library)["written"] == 1
    assert files_in(tmp_path / "out") == expected
    assert not (tmp_path / "made").exists()


def test_only_the_files_that_were_agreed_to_are_replaced(app, library):
    exported(app, library)
    first, second = map(Path, app.call("POST", f"{library}/plan")["existing"])
    for path in (first, second):
        path.write_bytes(b"mine")
    assert exported(app, library, replace=[str(first)]) == {"written": 1, "skipped": 1, "failed": 0}
    assert (first.read_bytes()[:2], second.read_bytes()) == (b"\xff\xd8", b"mine")


def test_splits_joins_and_settings_outlast_a_visit_to_another_folder(app, library, tmp_path):
    app.call("POST", f"{library}/bursts/0/settings", changes={"style": "soft"})
    app.call("POST", f"{library}/bursts/0/split", file=2)
    assert app.call("POST", f"{library}/join", bursts=[3, 2]) == 2
    app.open(tmp_path / "card" / "more")
    with pytest.raises(Refused, match="Another folder"):
        app.call("POST", f"{library}/export")

    def tiles(**how):
        return [
            (it["name"], it["frames"], it["adjusted"])
            for it in app.call("GET", app.open(tmp_path / "card", **how))["bursts"]
        ]

    assert tiles() == [("a0.dng", 2, True), ("a2.dng", 4, True)]
    assert [frames for _, frames, _ in tiles(regroup=True, frames=2)] == [2, 1, 2, 1]
    write_bracket(tmp_path / "card" / "new", "c", 2)
    assert [adjusted for _, _, adjusted in tiles()] == [True] * 4 + [False] * 2


def test_a_white_balance_is_not_applied_to_another_camera(app, tmp_path):
    for number, model in enumerate(["One", "One", "Two"]):
        write_bracket(tmp_path, f"{number}-", number, model=model)
    library = app.open(tmp_path)
    app.call("POST", f"{library}/bursts/0/settings", changes={"wb": [2, 2], "contrast": 0})
    app.call("POST", f"{library}/bursts/0/apply-to-all")
    assert [sorted(app.call("GET", f"{library}/bursts/{it}")["adjusted"]) for it in (3, 6)] == [
        ["contrast", "wb"],
        ["contrast"],
    ]
    with pytest.raises(Refused, match="another camera"):
        app.call("POST", f"{library}/join", bursts=[3, 6])


@pytest.mark.parametrize(("ending", "code"), [(signal.SIGINT, 0), (signal.SIGTERM, 143)])
def test_stopping_it_during_an_export_leaves_no_partial_file(tmp_path, ending, code):
    with running_app() as app:
        library = app.open(long_card(tmp_path / "card"))
        app.call("POST", "output", folder=str(tmp_path / "out"), format="dng")
        app.call("POST", f"{library}/export")
        wait_for(lambda: list(tmp_path.glob("out/*/*")))
        assert app.stop(ending) == code
        assert len(app.process.stderr.readlines()) == 1
    written = list(tmp_path.glob("out/*/*"))
    assert len(written) < 100
    assert all(path.suffix == ".dng" for path in written)


def test_a_taken_port_or_a_missing_folder_gets_one_line(app, tmp_path):
    for arguments, cause in ((["--port", app.port], "leave out --port"), ([tmp_path / "gone"], "gone is not a folder")):
        done = command("app", "--no-browser", *arguments)
        (line,) = done.stderr.splitlines()
        assert (done.returncode, done.stdout, cause in line) == (1, "", True)
