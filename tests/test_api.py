import io
import pydoc
import threading
from dataclasses import fields, replace
from types import SimpleNamespace

import numpy as np
import pytest
from conftest import HANDHELD, NOISY, command, invoke, leaves, photograph

import burstfuse
from burstfuse import Cancelled, Finish, InputError, Options, OutputError, analyse, fuse, read_burst, watch
from burstfuse.cli.flags import spelt_as_flag


@pytest.fixture(scope="module")
def burst():
    return photograph(leaves(), (1, 0.25, 4), HANDHELD, noise=NOISY).burst


@pytest.fixture(scope="module")
def image(burst):
    return fuse(burst)


@pytest.mark.parametrize("name", ["merge", "batch"])
def test_every_option_is_a_flag(name):
    shown = invoke(name, "--help").split()
    for field in (*fields(Options), *fields(Finish)):
        assert spelt_as_flag(field.name, False if field.default is True else None) in shown


def test_flags_options_and_keywords_agree(card, tmp_path):
    flags = ["--reference", 1, "--fast", "--denoise", 0.5, "--no-align", "--exposure", 1, "--tone", 0.5]
    invoke("merge", card, "-o", tmp_path / "a.png", *flags)
    invoke("batch", card, "-o", tmp_path / "out", "--format", "png", "--frames", 3, *flags)
    image = fuse(read_burst(card), Options(reference=1, fast=True, denoise=2), denoise=0.5, align=False)
    image.save(tmp_path / "b.png", Finish(exposure_ev=1, tone=0.5))
    files = list(tmp_path.rglob("*.png"))
    assert (len(files), len({path.read_bytes() for path in files}), image.analysis.reference) == (3, 1, 1)
    with pytest.raises(TypeError, match="denose"):
        fuse(read_burst(card), denose=1)


def test_errors_name_what_the_user_wrote(card, tmp_path):
    with pytest.raises(InputError, match=r"^--exposure 11 is out of range"):
        invoke("merge", card, "-o", tmp_path / "a.dng", "--exposure", 11)
    with pytest.raises(InputError, match=r"^exposure_ev=11 is out of range"):
        Finish(exposure_ev=11)
    with pytest.raises(InputError, match=r"^wb needs"):
        read_burst(card, wb=[1])


def test_batch_names_flags_while_it_reads_ahead(card, tmp_path):
    assert "error: --wb needs" in command("batch", card, "-o", tmp_path / "out", "--fast", "--wb", 1).stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"denoise": "much"}, "denoise='much' is out of range"),
        ({"deghost": float("nan")}, "deghost=nan is out of range"),
        ({"device": "tpu"}, "choose one of cpu, cuda"),
        ({"reference": 0.5}, "not a frame's number"),
        ({"region": (0, 0, 10)}, "is no box"),
        ({"region": (0, 250, 10, 10)}, "within 192 rows and 256 columns"),
        ({"region": (5, 5, 0, 10)}, "is empty"),
        ({"preview": 0.25}, "whole number from 2 to 192"),
    ],
)
def test_bad_arguments(burst, arguments, message):
    with pytest.raises(InputError, match=message):
        fuse(burst, **arguments)


def test_an_analysis_is_reused(burst, image):
    stages = set()
    with watch(lambda stage, *_: stages.add(stage)):
        again = fuse(burst, analysis=image.analysis)
    assert stages == {"Merging"}
    assert np.array_equal(again.camera_rgb, image.camera_rgb)


def test_an_analysis_that_does_not_fit_is_refused(burst, image):
    for other in (photograph(seed=1).burst, replace(burst, frames=burst.frames[::-1])):
        with pytest.raises(InputError, match="of another burst"):
            fuse(other, analysis=image.analysis)
    for change in ({"reference": (image.analysis.reference + 1) % 3}, {"align": False}):
        with pytest.raises(InputError, match="analyse again"):
            fuse(burst, analysis=image.analysis, **change)
    assert fuse(burst, analysis=analyse(burst, align=False), align=False, fast=True).grid == image.grid


def test_cancelling_at_any_step_stops_the_work_and_leaves_nothing(card, tmp_path):
    (out := tmp_path / "out").mkdir()

    def steps_until(last):
        steps, cancel = [], threading.Event()

        def progress(*step):
            steps.append(step)
            if len(steps) == last:
                cancel.set()

        with watch(progress, cancel=cancel):
            try:
                # So much brighter, a DNG gets a sidecar too.
                fuse(read_burst(card), fast=True).save(out / "a.dng", Finish(exposure_ev=8))
            except Cancelled:
                assert steps[-1][0] == steps[last - 1][0]
        return steps

    steps = steps_until(None)
    assert {stage for stage, *_ in steps} == {"Reading", "Calibrating", "Aligning", "Merging", "Writing"}
    for name in ("a.dng", "a.dng.xmp"):
        (out / name).unlink()
    for last in range(1, len(steps) + 1):
        steps_until(last)
        assert not list(out.iterdir())


@pytest.mark.parametrize("kind", ["dng", "exr", "tif", "jpg", "png"])
def test_a_file_object_that_cannot_seek_gets_what_a_path_gets(image, tmp_path, kind):
    taken = io.BytesIO()
    image.save(SimpleNamespace(write=lambda data: taken.write(data[:1000])), format=kind)
    image.save(tmp_path / f"a.{kind}")
    ours, theirs = taken.getvalue(), (tmp_path / f"a.{kind}").read_bytes()
    if kind in ("exr", "dng"):
        assert ours == theirs
    else:  # A colour profile holds the time at which it was made.
        assert len(ours) == pytest.approx(len(theirs), abs=4)
        assert ours[:8] == theirs[:8]
        assert ours[len(ours) // 2 :][:1000] in theirs


def test_saving_says_what_is_wrong_with_a_format_or_file(image, tmp_path):
    for target, kind, message in (
        (io.BytesIO(), None, "needs a format"),
        (io.BytesIO(), "gif", "format='gif' is not known"),
        (io.StringIO(), "jpg", "binary mode"),
        (io.BufferedReader(io.BytesIO()), "jpg", "cannot be written"),
        (tmp_path / "a.png", "jpg", "leave out format"),
    ):
        with pytest.raises(OutputError, match=message):
            image.save(target, format=kind)


def test_the_api_describes_itself(burst, image):
    for value in (burst, burst.frames[0], image, image.camera, image.grid, image.tone_map(), burstfuse.load_model()):
        assert len(repr(value)) < 100
        assert getattr(burstfuse, type(value).__name__) is type(value)
    page = pydoc.render_doc(burstfuse, renderer=pydoc.plaintext)
    for name in burstfuse.__all__:
        assert name in dir(burstfuse)
        assert f"class {name}(" in page or f"\n    {name}(" in page
    assert "deghost: 0 blends whatever moves. From 0 to 2." in page


def test_help_groups_the_commands():
    _, photographers, researchers = invoke("--help").split("\nFor ")
    assert "  batch  " in photographers
    assert "  train  " in researchers
    assert "burstfuse merge frames -o out.dng" in researchers.partition("Examples:")[2]
