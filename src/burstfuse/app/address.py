"""Where the app listens. This loads nothing heavy, so that the address is printed at once."""

import os
import secrets
import socket

from burstfuse.errors import InputError
from burstfuse.runtime.naming import named

HOST = "127.0.0.1"


class Address:
    """A listening socket on this machine alone, and the key to it. Requests wait there until the server runs."""

    def __init__(self, port: int | None) -> None:
        try:
            self.socket = socket.create_server((HOST, port or 0))
        except OSError as error:
            cause = os.strerror(error.errno or 0)
            raise InputError(f"Port {port} cannot be used ({cause}); leave out {named('port')}.") from error
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Else each answer waits 40 ms.
        self.port: int = self.socket.getsockname()[1]
        self.key = secrets.token_urlsafe(24)

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.port}/?key={self.key}"
