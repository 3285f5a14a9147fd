"""How the app finds a folder's bursts, and which controls it offers for them."""

from pathlib import Path
from threading import Event

import pytest
from apps import wait_for
from conftest import leaves, one_frame_each

from burstfuse import InputError
from burstfuse.app.export import Output, Plan
from burstfuse.app.form import burst_form, file_form
from burstfuse.app.library import Stack
from burstfuse.app.scan import Scan
from burstfuse.card.batch import plan_jobs
from burstfuse.card.shots import Shot
from burstfuse.options import FIELDS
from burstfuse.simulate.files import save_frames

STACK = Stack(shots=(Shot(path=Path("a.dng")),))


def test_bursts_show_before_their_scenes_are_compared_and_end_up_as_batch_finds_them(tmp_path):
    save_frames(one_frame_each([leaves((128, 192), number // 3) for number in range(6)])[0].frames, tmp_path)
    scan, output = Scan(tmp_path, None, None, may_work := Event()), Output(folder=tmp_path / "out")
    scan.start()
    try:
        library = wait_for(lambda: scan.library)
        library.edit(0, lambda stack: stack.adjusted({"style": "soft"}).with_reference(stack.slots[4]))
        with pytest.raises(InputError, match="still being told apart"):
            Plan(library, None, output)
    finally:
        may_work.set()
    wait_for(lambda: not scan.is_running)
    plan, jobs = Plan(library, None, output), plan_jobs(tmp_path, output.folder, output.kind)
    assert [(it.settings, it.options.reference) for it in plan.stacks.values()] == [
        ({"style": "soft"}, None),
        ({"style": "soft"}, 1),
    ]
    assert ([it.paths for it in plan.stacks.values()], plan.paths) == (
        [it.frames for it in jobs],
        [it.output for it in jobs],
    )


def test_every_option_has_a_control_but_those_of_ones_own_network():
    form = burst_form(STACK)
    controls = [*form["merge"], *form["look"], *(it for kind in ("dng", "png", "jpg") for it in file_form({}, kind))]
    names = {
        name for it in controls for choice in it.get("choices", [{"sets": [it["name"]]}]) for name in choice["sets"]
    }
    assert set(FIELDS) - names == {"reference", "model", "device"}


@pytest.mark.parametrize(
    ("settings", "refused"),
    [
        ({}, set()),
        ({"fast": True, "deghost": 2}, set()),
        ({"best": True}, {"Blur", "Remove"}),
        ({"moving": "blur"}, {"Best", "2\N{MULTIPLICATION SIGN}", "Deghost"}),
    ],
)
def test_what_does_not_go_with_the_settings_is_not_offered(settings, refused):
    controls = burst_form(STACK.adjusted(settings))["merge"]
    assert {it["label"] for control in controls for it in control.get("choices", [control]) if it["refusal"]} == refused


def test_a_format_offers_only_what_has_an_effect_on_it():
    def offered(kind, **settings):
        return {it["name"] for it in file_form(settings, kind)}

    assert (offered("dng"), offered("exr"), offered("tif")) == ({"dng"}, {"long_side"}, {"bits", "long_side"})
    assert offered("tif", bits=16) == offered("png") == {"bits", "long_side", "gamut"}
