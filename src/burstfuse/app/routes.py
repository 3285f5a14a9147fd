"""What the page can ask for."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import get_args

from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import BaseRoute, Route

from burstfuse import BurstfuseError, InputError, View
from burstfuse.app import folders, views
from burstfuse.app.calls import Call, Handler, as_json, endpoint
from burstfuse.app.darkroom import Darkroom, Picture
from burstfuse.app.export import Plan
from burstfuse.app.library import Grouping, Stack
from burstfuse.app.session import Session
from burstfuse.app.settings import FILE, changed
from burstfuse.card.thumbnails import colour_thumbnail
from burstfuse.core.burst import MAX_PIXELS, check_count
from burstfuse.formats.write.target import format_called
from burstfuse.options import Format
from burstfuse.report.small import jpeg

_PAGE, _VIEWER = Path(__file__).with_name("static"), Path(__file__).parents[1] / "report"
# Not the system's table, which on some Windows machines calls scripts plain text.
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


def application(session: Session) -> Starlette:
    library, burst = "/api/libraries/{token}", "/api/libraries/{token}/bursts/{number:int}"
    handlers: dict[tuple[str, str], Handler] = {
        ("GET", "/api/status"): lambda call: views.status(session),
        ("GET", "/api/places"): lambda call: folders.places(),
        ("POST", "/api/folder"): lambda call: folders.listing(folders.typed_folder(call.needed("path", str))),
        ("POST", "/api/open"): _open,
        ("POST", "/api/output"): _set_output,
        ("DELETE", "/api/export"): lambda call: session.end_export(),
        ("GET", library): lambda call: views.bursts(call.library),
        ("GET", library + "/files/{number:int}/thumbnail"): _thumbnail,
        ("POST", library + "/join"): lambda call: call.library.join(call.listed("bursts", int) or ()),
        ("POST", library + "/plan"): lambda call: views.export_plan(_plan(call)),
        ("POST", library + "/export"): _export,
        ("GET", burst): lambda call: views.burst(call.library, call.number),
        ("POST", burst + "/settings"): _editing(lambda call, stack: stack.adjusted(call.needed("changes", dict))),
        ("POST", burst + "/reference"): _editing(_with_reference),
        ("POST", burst + "/leave-out"): _editing(_leaving_out),
        ("POST", burst + "/split"): lambda call: call.library.split(
            call.number, call.library.shot(call.needed("file", int))
        ),
        ("POST", burst + "/apply-to-all"): lambda call: call.library.adjust_all_like(call.number),
        ("GET", burst + "/findings"): _findings,
        ("POST", burst + "/picture"): _picture,
        ("POST", burst + "/movement"): lambda call: _sent(_develop(call, Darkroom.movement), "image/png"),
    }
    files = {f"/{it.name}": it for it in (*_PAGE.iterdir(), *_VIEWER.glob("viewer.*")) if it.suffix in _TYPES}
    handlers |= {("GET", address): _file(path) for address, path in (files | {"/": _PAGE / "index.html"}).items()}
    routes: list[BaseRoute] = [
        Route(path, endpoint(session, it), methods=[method]) for (method, path), it in handlers.items()
    ]
    return Starlette(routes=routes)


def _file(path: Path) -> Handler:
    return lambda _: Response(path.read_bytes(), media_type=_TYPES[path.suffix])


def _open(call: Call) -> None:
    if (frames := call.optional("frames", int)) is not None:
        check_count(frames)
    how = Grouping(frames, bool(call.optional("as_one", bool))) if call.optional("regroup", bool) else None
    call.session.open(folders.typed_folder(call.needed("path", str)), how)


def _thumbnail(call: Call) -> Response:
    data = jpeg(colour_thumbnail(call.library.shot(call.number).path), 85)
    return Response(data, headers={"Cache-Control": "private, max-age=86400"}, media_type="image/jpeg")


def _editing(change: Callable[[Call, Stack], Stack]) -> Handler:
    def edit(call: Call) -> object:
        call.library.edit(call.number, lambda stack: change(call, stack))
        return views.burst(call.library, call.number)

    return edit


def _with_reference(call: Call, stack: Stack) -> Stack:
    file = call.optional("file", int)
    return stack.with_reference(None if file is None else (call.library.shot(file), call.needed("index", int)))


def _leaving_out(call: Call, stack: Stack) -> Stack:
    return stack.leaving_out(call.library.shot(call.needed("file", int)), call.needed("is_out", bool))


def _develop[Result](call: Call, work: Callable[[Darkroom, Stack], Result]) -> Result:
    stack = call.stack
    try:
        return call.session.develop(lambda darkroom: work(darkroom, stack), call.abandoned)
    except BurstfuseError as error:
        raise BurstfuseError(views.brief(str(error), stack.paths)) from error


def _findings(call: Call) -> object:
    return _develop(call, lambda darkroom, stack: views.findings(stack, darkroom.overview(stack)))


def _picture(call: Call) -> Response:
    edges, reduction = call.listed("view", float), call.optional("reduction", float) or 1
    if (edges is not None and len(edges) != len(View._fields)) or not 0 < reduction < MAX_PIXELS:
        raise InputError("The request's view or reduction is out of range; reload the page.")

    def render(darkroom: Darkroom, stack: Stack) -> Picture:
        before, quick = (bool(call.optional(name, bool)) for name in ("before", "quick"))
        return darkroom.picture(
            stack, before=before, view=View(*edges) if edges else None, reduction=reduction, may_be_provisional=quick
        )

    return _sent(_develop(call, render), "image/jpeg")


def _sent(picture: Picture, kind: str) -> Response:
    about = {"view": picture.view, "size": picture.size, "provisional": picture.is_provisional}
    return Response(picture.data, headers={"Burstfuse-Picture": as_json(about)}, media_type=kind)


def _set_output(call: Call) -> object:
    output, folder, kind = call.session.output, call.optional("folder", str), call.optional("format", str)
    call.session.output = output = replace(
        output,
        folder=output.folder if folder is None else folders.typed_folder(folder),
        kind=format_called(kind or output.kind),
        settings=changed(output.settings, call.optional("changes", dict) or {}, FILE),
    )
    return views.export_form(output) | {"formats": get_args(Format)}


def _plan(call: Call) -> Plan:
    return Plan(call.library, call.listed("bursts", int), call.session.output)


def _export(call: Call) -> None:
    call.session.start_export(_plan(call), set(map(Path, call.listed("replace", str) or ())))
