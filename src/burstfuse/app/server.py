"""Run the app until the user stops it."""

import time
from contextlib import closing
from contextvars import copy_context
from pathlib import Path
from threading import Thread

import uvicorn

from burstfuse.app.address import Address
from burstfuse.app.guard import Guard
from burstfuse.app.routes import application
from burstfuse.app.session import Session
from burstfuse.app.settings import spelt_as_label
from burstfuse.runtime.naming import spelling

_GRACE_S = 2  # For a browser that has stopped reading an answer.
_WAKE_S = 0.5  # On Windows, Ctrl-C ends a sleep but not a wait for a thread.


def serve(address: Address, folder: Path | None) -> None:
    """Serve until a signal raises in this thread. All work is then cancelled, and leaves no partial file."""
    with spelling(spelt_as_label), closing(Session()) as session:
        if folder:
            session.open(folder)
        config = uvicorn.Config(
            Guard(application(session), address.port, address.key),
            lifespan="off",
            ws="none",
            log_config=None,
            log_level="error",
            access_log=False,  # It would hold the key.
            proxy_headers=False,
            timeout_graceful_shutdown=_GRACE_S,
        )
        server = uvicorn.Server(config)
        # In a thread of its own, Uvicorn leaves the signals to the command.
        thread = Thread(target=copy_context().run, args=(server.run, [address.socket]))
        try:
            thread.start()
            while thread.is_alive():
                time.sleep(_WAKE_S)
        finally:
            server.should_exit = True
            session.close()  # First, because the server waits for the requests that are under way.
            thread.join()
