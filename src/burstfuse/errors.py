"""Expected failures. Each message is one line that names the file, the cause and the remedy."""


class BurstfuseError(Exception):
    """Base class of every failure that the user can put right."""


class InputError(BurstfuseError):
    """A frame or a setting cannot be used."""


class OutputError(BurstfuseError):
    """A result cannot be written."""


class Cancelled(BaseException):
    """The work was cancelled; see `watch`. Like KeyboardInterrupt it is no failure, so `except Exception` passes it."""
