"""A panorama's neighbours, merged with --uniform."""

from dataclasses import replace

import numpy as np
import pytest
import tifffile
from conftest import BRACKET, CLEAN, WARM, command, invoke, leaves, photograph
from PIL import Image

from burstfuse.core.colour import CameraColour
from burstfuse.simulate.files import frame_dng

STEP, WIDTH = 96, 192


def shoot_view(card, view, speed=1, **camera):
    """Add a bracket of one part of a scene that grows brighter to the right, with its shutter times over `speed`."""
    scene = leaves((96, 384)) * np.geomspace(0.05, 1.5, 384, dtype=np.float32)[:, None]
    part = scene[:, view * STEP :][:, :WIDTH] / np.float32(speed)
    card.mkdir(exist_ok=True)
    for index, frame in enumerate(photograph(part, BRACKET, noise=CLEAN, colour=WARM, seed=view).burst.frames):
        stated = replace(frame, exposure_s=BRACKET[index] / speed / 100, camera=replace(frame.camera, **camera))
        (card / f"{view}-{index}.dng").write_bytes(frame_dng(stated))


@pytest.fixture(scope="module")
def panorama(tmp_path_factory):
    """The camera changes its exposure and white balance on the way."""
    card = tmp_path_factory.mktemp("panorama")
    shoot_view(card, 0)
    shoot_view(card, 1, colour=CameraColour(neutral=np.array([0.6, 1, 0.6])))
    shoot_view(card, 2, speed=2)
    return card


def overlaps(card, out, kind, *flags):
    """Return the mean colours of each overlap in its left and in its right picture, in 8 bands."""
    invoke("batch", card, "-o", out, "--frames", 3, "--fast", "--format", kind, *flags)
    read = tifffile.imread if kind == "tif" else Image.open
    bands = np.array([np.array(read(path)) for path in sorted(out.iterdir())]).reshape(3, 96, 16, -1, 3).mean((1, 3))
    return bands[:-1, 8:], bands[1:, :8]


def test_overlaps_agree_only_with_uniform(panorama, tmp_path):
    assert np.abs(np.subtract(*overlaps(panorama, tmp_path / "own", "jpg"))).max() > 20
    assert np.abs(np.subtract(*overlaps(panorama, tmp_path / "same", "jpg", "--uniform"))).max() < 2
    left, right = overlaps(panorama, tmp_path / "linear", "tif", "--uniform")
    assert left == pytest.approx(right, rel=0.02)


def test_shards_share_the_look(panorama, tmp_path):
    for folder, shard in (("all", "1/1"), ("part", "3/3")):
        flags = ["--frames", 3, "--fast", "--format", "png", "--uniform", "--shard", shard]
        invoke("batch", panorama, "-o", tmp_path / folder, *flags)
    (part,) = (tmp_path / "part").iterdir()
    assert part.read_bytes() == (tmp_path / "all" / part.name).read_bytes()


def test_another_cameras_burst_gets_one_line(tmp_path):
    shoot_view(tmp_path / "card", 0)
    shoot_view(tmp_path / "card", 1, model="Other")
    done = command("batch", tmp_path / "card", "-o", tmp_path / "out", "--frames", 3, "--fast", "--uniform")
    assert "is from another camera" in done.stderr
    assert "1 merged, 0 already done, 1 failed." in done.stdout
