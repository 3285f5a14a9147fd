"""One request from the page: its checked values, and how it is answered."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from pathlib import Path
from threading import Event
from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from burstfuse import BurstfuseError, Cancelled, InputError
from burstfuse.app.library import Library, Stack
from burstfuse.app.session import Session
from burstfuse.app.task import in_one_line

Handler = Callable[["Call"], object]

_MOST_BODY_BYTES = 2**24  # Room for the paths of a whole card's results.


class Call:
    """
    Attributes:
        abandoned: Set when the page stops waiting for the answer.
    """

    def __init__(self, session: Session, request: Request, body: dict[str, Any]) -> None:
        self.session, self.abandoned, self._address, self._body = session, Event(), request.path_params, body

    @property
    def library(self) -> Library:
        return self.session.library(self._address["token"])

    @property
    def number(self) -> int:
        return self._address["number"]

    @property
    def stack(self) -> Stack:
        return self.library.stack(self.number)

    def optional[Value](self, name: str, kind: type[Value]) -> Value | None:
        return None if self._body.get(name) is None else self.needed(name, kind)

    def needed[Value](self, name: str, kind: type[Value]) -> Value:
        return _checked(name, self._body.get(name), kind)

    def listed[Value](self, name: str, kind: type[Value]) -> list[Value] | None:
        items = self.optional(name, list)
        return None if items is None else [_checked(name, item, kind) for item in items]


def _checked[Value](name: str, value: Any, kind: type[Value]) -> Value:
    value = float(value) if kind is float and type(value) is int and abs(value) < 2**53 else value
    if type(value) is not kind:
        raise InputError(f"The request's {name} is no {kind.__name__}; reload the page.")
    return value


def as_json(value: object) -> str:
    """All in ASCII, so that a name that is not UTF-8 goes to the page and comes back unchanged."""
    return json.dumps(value, default=Path.__fspath__, separators=(",", ":"))


def endpoint(session: Session, handler: Handler) -> Callable[[Request], Awaitable[Response]]:
    """Run a handler in a thread. It returns a response or JSON, and whatever it raises becomes one line."""

    def answer(call: Call) -> Response:
        try:
            with in_one_line():
                result = handler(call)
                return (
                    result if isinstance(result, Response) else Response(as_json(result), media_type="application/json")
                )
        except Cancelled:
            return _failure("The work was cancelled.", 503)
        except BurstfuseError as error:
            return _failure(str(error), 422)

    async def respond(request: Request) -> Response:
        data = bytearray()
        try:
            async for chunk in request.stream():
                data += chunk
                if len(data) > _MOST_BODY_BYTES:
                    return _failure("The request is too large; export fewer bursts at a time.", 413)
            body = json.loads(data or "{}")
        except ValueError, RecursionError, ClientDisconnect:
            body = None
        if not isinstance(body, dict):
            return _failure("The request is no JSON object; reload the page.", 400)
        call = Call(session, request, body)
        hang_up = asyncio.ensure_future(request.receive())  # After the body, nothing else can come.
        hang_up.add_done_callback(lambda _: call.abandoned.set())
        try:
            return await run_in_threadpool(answer, call)
        finally:
            hang_up.cancel()

    return respond


def _failure(line: str, status: int) -> Response:
    return Response(as_json({"error": line}), status, media_type="application/json")
