"""Real cameras' files, which share none of the simulator's assumptions."""

import cv2
import numpy as np
import pytest

from burstfuse import analyse, fuse, read_burst


def test_the_nikon_s_sky_has_one_colour_with_every_reference(real):
    burst, hues = read_burst(real / "nikon-d5000-bracket"), []
    for reference in range(3):
        image = fuse(burst, reference=reference, fast=True)
        assert not image.analysis.notes
        sky = cv2.blur(image.linear_srgb()[50:700, 50:450], (9, 9))
        hues.append(sky[..., 1] / sky.mean(2))
    # Clouds drift, but a contour of clipped green would stand out from them.
    assert max(np.abs(hue - cv2.blur(hue, (99, 99))).max() for hue in hues) < 0.02
    assert np.ptp([hue.mean() for hue in hues]) < 0.003


def test_the_nikon_s_levels(real):
    frames = analyse(read_burst(real / "nikon-d5000-bracket")).frames
    assert frames[0].sensor.clip * 3840 == pytest.approx([4095, 3840, 4016], abs=15)
    assert [it.exposure for it in frames] == pytest.approx([1, 0.25, 4], rel=0.06)


def test_the_phone_burst_clips_by_colour_and_has_no_magenta_lamps(real):
    image = fuse(read_burst(real / "hdrplus-crop", cfa="GRBG", white=1023, wb=(2.363, 1.288)))
    assert image.analysis.frames[0].sensor.clip * 1023 == pytest.approx([406, 959, 745], abs=2)
    red, green, blue = image.linear_srgb()[image.camera_rgb[1] > 0.95].T
    assert len(green) > 10_000
    assert np.percentile(green / np.minimum(red, blue), 0.1) > 0.97


def test_stars_keep_their_light(real):
    burst = read_burst(real / "stars", cfa="RGGB", white=65535)
    merged, alone = (fuse(it, reference=0).camera_rgb[1] for it in (burst, type(burst)(frames=burst.frames[:1])))
    merged, alone = (cv2.blur(it, (7, 7)) - np.median(it) for it in (merged, alone))
    stars = (alone == cv2.dilate(alone, np.ones((15, 15)))) & (alone > 0.003)
    assert stars.sum() > 100
    assert np.percentile(merged[stars] / alone[stars], [2, 50]) == pytest.approx([0.9, 1], abs=0.12)


@pytest.mark.parametrize(("name", "black", "white"), [("ccd-flat", 15, 4095), ("cmos-flat", 3, 255)])
def test_the_noise_of_flats_is_what_their_differences_show(real, name, black, white):
    burst = read_burst(real / "flats-and-darks" / name, cfa="mono", black=black, white=white)
    signals = (np.array([it.samples[0] for it in burst.frames], float) - black) / (white - black)
    found = analyse(burst).frames[0].sensor.noise.variance(signals.mean())
    assert np.sqrt(found / signals.var(0, ddof=1).mean()) == pytest.approx(1, abs=0.15)
