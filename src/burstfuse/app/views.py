"""What the page is told, in types that JSON can hold."""

import os
import re
from collections.abc import Iterable
from math import log2
from pathlib import Path

from burstfuse import FusedImage
from burstfuse.app.export import Export, Output, Plan
from burstfuse.app.form import Json, burst_form, file_form
from burstfuse.app.library import Library, Stack
from burstfuse.app.scan import Scan
from burstfuse.app.session import Session
from burstfuse.app.settings import WB, finish_of
from burstfuse.card.gauge import Gauge
from burstfuse.card.naming import frame_count
from burstfuse.report.summary import shutter_time

_MOST_OUTCOMES = 500  # Of a longer export, the page is told of those that went wrong.


def status(session: Session) -> Json:
    """Return the little that the page asks for again and again."""
    scan, export, developing = session.scan, session.export, session.developing
    return {
        "scan": scan and _scan(scan),
        "export": export and _export(export),
        "developing": developing and _progress(developing),
    }


def _progress(gauge: Gauge) -> Json:
    return {"words": gauge.words, "share": gauge.share}


def _scan(scan: Scan) -> Json:
    running, library = scan.is_running, scan.library  # In this order, so that a finished scan has its library.
    return {
        "folder": scan.folder,
        "running": running,
        "error": scan.error,
        "loose": scan.loose,
        "token": library and library.token,
        "revision": library and library.revision,
        **_progress(scan.gauge),
    }


def _export(export: Export) -> Json:
    running, outcomes, current, plan = export.is_running, list(export.outcomes), export.current, export.plan
    told = outcomes if len(outcomes) <= _MOST_OUTCOMES else [it for it in outcomes if it.state == "failed"]
    return {
        "running": running,
        "cancelled": export.cancel.is_set() and len(outcomes) < len(plan.paths),
        "error": export.error,
        "token": plan.library.token,
        "folder": plan.output.folder,
        "total": len(plan.paths),
        "counts": {state: sum(it.state == state for it in outcomes) for state in ("written", "skipped", "failed")},
        "current": current and current.name,
        "words": export.gauge.words,
        "share": (len(outcomes) + export.gauge.share) / len(plan.paths),
        "outcomes": [
            {
                "burst": it.burst,
                "name": it.path.name,
                "state": it.state,
                "lines": [brief(line, plan.stacks[it.burst].paths) for line in it.lines],
            }
            for it in told[:_MOST_OUTCOMES]
        ],
    }


def bursts(library: Library) -> Json:
    return {
        "token": library.token,
        "revision": library.revision,
        "frames": library.grouping.frames,
        "bursts": [_tile(library, number, stack) for number, stack in library.stacks.items()],
    }


def _tile(library: Library, number: int, stack: Stack) -> Json:
    used, first = stack.used, stack.shots[0]
    exposures = [shot.exposure for shot in used if shot.exposure] or [1]
    return {
        "number": number,
        "name": first.path.name,
        "folder": first.path.parent.relative_to(library.folder).as_posix().removeprefix("."),
        "time": first.time and f"{first.time:%Y-%m-%d %H:%M:%S}",
        "frames": frame_count(used),
        "left_out": frame_count(list(stack.left_out)),
        "stops": round(log2(max(exposures) / min(exposures)), 1),
        "cover": library.numbers[sorted(used, key=lambda shot: shot.exposure or 0)[len(used) // 2]],
        "adjusted": bool(stack.settings),
        "problem": next((brief(shot.problem, stack.paths) for shot in used if shot.problem), None),
    }


def burst(library: Library, number: int) -> Json:
    stack = library.stack(number)
    frames = [
        {
            "file": library.numbers[shot],
            "index": index,
            "name": shot.path.name + f" ({index + 1})" * (shot.frames > 1),
            "shutter": shutter_time(shot.seconds) if shot.seconds > 0 else None,
            "iso": shot.iso,
            "left_out": shot in stack.left_out,
            "chosen": (shot, index) == stack.reference,
        }
        for shot in stack.shots
        for index in range(shot.frames)
    ]
    facts = {"adjusted": list(stack.settings), "wb": stack.settings.get(WB), "scale": stack.options.scale}
    return {"number": number, "frames": frames, **facts, **burst_form(stack)}


def findings(stack: Stack, image: FusedImage) -> Json:
    """Return what merging found out, with the frames in the order of `Stack.slots`."""
    analysis = image.analysis
    shares, camera = (
        dict(zip(analysis.used, image.usage.shares.tolist(), strict=True)),
        analysis.frames[analysis.reference].frame.camera,
    )
    return {
        "camera": camera.name,
        "as_shot": None if camera.monochrome else (1 / camera.colour.neutral[::2]).tolist(),
        "reference": analysis.reference,
        "frames": [
            {"stops": log2(it.exposure), "share": shares.get(index)} for index, it in enumerate(analysis.frames)
        ],
        "notes": [brief(note, stack.paths) for note in analysis.notes],
    }


def export_form(output: Output) -> Json:
    return {"folder": output.folder, "format": output.kind, "controls": file_form(output.settings, output.kind)}


def export_plan(plan: Plan) -> Json:
    return {
        "first": plan.paths[0].relative_to(plan.output.folder),
        "is_finished": finish_of(plan.output.settings).is_finished(plan.output.kind),
        "count": len(plan.paths),
        "existing": plan.existing,
        "unused": plan.unused,
        "commands": plan.commands,
    }


def brief(line: str, paths: Iterable[Path]) -> str:
    """Call the files in a message by their names alone, as the page does."""
    folders = sorted({os.path.join(path.parent, "") for path in paths}, key=len, reverse=True)  # noqa: PTH118
    return re.sub("|".join(re.escape(it) for it in folders if len(it) > 1), "", line)
