"""TensorFlow's exception classes, and the step that points them at the user's line."""

from __future__ import annotations

from typing import Any, TypeVar

from eagerflow._src.core.source import SourceLine, user_line


class OpError(Exception):
    """An op failed. Takes a message, or TensorFlow's `(node_def, op, message)`."""

    error_code = 2
    located = False

    def __init__(self, node_def: Any = None, op: Any = None, message: str | None = None) -> None:
        if message is None:
            node_def, message = None, str(node_def or "")
        super().__init__(message)
        self.node_def, self.op = node_def, op

    @property
    def message(self) -> str:
        return str(self.args[0])


class CancelledError(OpError):
    """The operation was cancelled."""

    error_code = 1


class UnknownError(OpError):
    """The failure has no more specific class."""


class InvalidArgumentError(OpError):
    """An op got an argument that it cannot use."""

    error_code = 3


class DeadlineExceededError(OpError):
    """The operation ran out of time."""

    error_code = 4


class NotFoundError(OpError):
    """A file, key or other entity does not exist."""

    error_code = 5


class AlreadyExistsError(OpError):
    """The entity to be created exists already."""

    error_code = 6


class PermissionDeniedError(OpError):
    """The caller may not do this."""

    error_code = 7


class ResourceExhaustedError(OpError):
    """Memory or another resource ran out."""

    error_code = 8


class FailedPreconditionError(OpError):
    """The state is not ready, as when a variable is uninitialised."""

    error_code = 9


class AbortedError(OpError):
    """The operation was aborted by a concurrent one."""

    error_code = 10


class OutOfRangeError(OpError):
    """An iterator or reader is past its end."""

    error_code = 11


class UnimplementedError(OpError):
    """eagerflow does not support this."""

    error_code = 12


class InternalError(OpError):
    """An invariant of eagerflow itself is broken."""

    error_code = 13


class UnavailableError(OpError):
    """A service or device cannot be reached."""

    error_code = 14


class DataLossError(OpError):
    """A file is damaged."""

    error_code = 15


class UnauthenticatedError(OpError):
    """The request lacks valid credentials."""

    error_code = 16


# TensorFlow raises the built-in class while building a graph and InvalidArgumentError while running
# one. These are both, so a handler written for either mode works in every mode.
class ShapeError(InvalidArgumentError, ValueError):
    """Shapes, axes or sizes do not fit together."""


class DTypeError(InvalidArgumentError, TypeError, ValueError):
    """A value has the wrong dtype."""


class OperatorNotAllowedInGraphError(TypeError):
    """Python asked a symbolic tensor for its value."""


_Error = TypeVar("_Error", bound=OpError)


def locate(error: _Error, subject: str = "", line: SourceLine | None = None) -> _Error:
    """Prefix the message with `subject` and end it with `line` or the calling line, once."""
    if not error.located:
        error.located = True
        line = line or user_line()
        message = f"{subject}: {error.message}" if subject else error.message
        error.args = (f"{message}\n  {line}" if line else message,)
    return error


def out_of_memory(error: MemoryError) -> ResourceExhaustedError:
    """What to raise instead. NumPy's message gives the size, shape and dtype."""
    return ResourceExhaustedError(f"out of memory: {error}")
