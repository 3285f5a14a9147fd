"""An analysis as plain data, and as the rows of a table."""

from typing import Any

from burstfuse.align.source import FrameAnalysis
from burstfuse.analysis.result import Analysis
from burstfuse.calibrate.fringes import reach_px
from burstfuse.calibrate.noise import MID_GREY
from burstfuse.core.cfa import cfa_name

COLUMNS = ("frame", "shutter", "ISO", "exposure", "clipped", "noise", "shift x, y", "turn", "blur", "use")


def describe(analysis: Analysis) -> dict[str, Any]:
    """Return what was read, estimated and chosen, in types that JSON can hold."""
    frame, flaws = analysis.frames[analysis.reference].frame, analysis.frames[analysis.reference].flaws
    fringes = analysis.frames[analysis.reference].fringes
    return {
        "camera": frame.camera.name or None,
        "width": frame.shape[1],
        "height": frame.shape[0],
        "cfa": "mono" if frame.camera.monochrome else cfa_name(frame.cfa),
        "defects": len(flaws.defects),
        "patterns": sorted({name for it in analysis.frames for name in it.flaws.patterns}),
        "fringes_px": 0.0 if fringes is None else reach_px(fringes),
        "orientation": frame.camera.orientation,
        "white_balance": (1 / frame.camera.colour.neutral).tolist(),
        "reference": analysis.reference,
        "frames": [_describe_frame(it) for it in analysis.frames],
        "notes": list(analysis.notes),
    }


def _describe_frame(it: FrameAnalysis) -> dict[str, Any]:
    frame, noise = it.frame, it.sensor.noise
    return {
        "name": frame.name,
        "exposure_s": frame.exposure_s,
        "iso": frame.iso,
        "black_dn": float(frame.black_dn.mean()),
        "black_error_dn": (it.sensor.black_error * frame.range_dn).tolist(),
        "white_dn": frame.white_dn,
        "clip_dn": (it.sensor.clip * frame.range_dn + frame.black_dn.mean()).tolist(),
        "exposure": it.exposure,
        "clipped": it.clipped,
        "shot": noise.shot,
        "read_variance": noise.read_variance,
        "noise_at_grey": float(noise.variance(MID_GREY) ** 0.5 / MID_GREY),
        "shift_yx_px": it.motion and list(it.motion.shift_yx_px),
        "rotation_deg": it.motion and it.motion.rotation_deg,
        "blur_px2": it.motion and it.blur_px2,
        "dropped": it.dropped,
    }


def headline(facts: dict[str, Any]) -> list[str]:
    frame = facts["frames"][facts["reference"]]
    red, _, blue = facts["white_balance"]
    layout = "X-Trans" if len(facts["cfa"]) == 36 else facts["cfa"]
    fringes = [f"colour fringes of {facts['fringes_px']:.1f} px"] if facts["fringes_px"] else []
    clips = ", ".join(f"{colour} {level:.5g}" for colour, level in zip("RGB", frame["clip_dn"], strict=True))
    return [
        f"{facts['camera'] or 'Unknown camera'}, {facts['width']}x{facts['height']} {layout}, "
        f"white balance R {red:.3f}, B {blue:.3f}",
        f"Black {frame['black_dn']:g}, stated white {frame['white_dn']:g}, clips at {clips}; "
        + ", ".join([f"{facts['defects']} hot or dead pixels", *facts["patterns"], *fringes]),
    ]


def shutter_time(seconds: float) -> str:
    return f"1/{1 / seconds:.4g}" if seconds < 0.3 else f"{seconds:.3g} s"


def table_rows(facts: dict[str, Any]) -> list[list[str]]:
    """Return the cells under `COLUMNS`."""
    rows = []
    for index, frame in enumerate(facts["frames"]):
        seconds, motion = frame["exposure_s"], ["-"] * 3
        if not frame["dropped"]:
            (y, x), blur = frame["shift_yx_px"], frame["blur_px2"]
            motion = [f"{x:+z.2f}, {y:+z.2f}", f"{frame['rotation_deg']:+z.2f}", f"{blur:+z.2f}"]
        rows.append(
            [
                f"{index} {frame['name']}",
                shutter_time(seconds) if seconds else "-",
                f"{frame['iso']:g}" if frame["iso"] else "-",
                f"{frame['exposure']:.4g}x",
                f"{frame['clipped']:.1%}",
                f"{frame['noise_at_grey']:.1%}",
                *motion,
                "dropped" if frame["dropped"] else "reference" if index == facts["reference"] else "merged",
            ]
        )
    return rows
