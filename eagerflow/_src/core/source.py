"""Looks at the user's code: which line is calling into eagerflow, and what a function takes."""

from __future__ import annotations

import functools
import inspect
import linecache
import os
import sys
from pathlib import Path
from types import CodeType, FrameType
from typing import Any, NamedTuple

from eagerflow._src.core.context import state

_PACKAGE = str(Path(__file__).parents[2])
OWN_FOLDERS = (_PACKAGE + os.sep, os.path.join(os.path.dirname(_PACKAGE), "keras_eagerflow", ""))
_STANDARD_LIBRARY = os.path.join(os.path.dirname(os.__file__), "")
_KERAS = os.path.join(os.sep + "keras", "src", "")
# These give their caller what they read: AutoGraph's hooks, and functions with such names.
_AUTOGRAPH = os.path.join(_PACKAGE, "_src", "tracing", "autograph", "")
_HANDING_ON = ("TensorShape.", "Operand.get_shape", "int_shape", "ABCMeta.")


@functools.lru_cache(maxsize=4096)
def _passes_calls_on(path: str) -> bool:
    """Whether a file is eagerflow's, Keras's or Python's own."""
    is_standard = path.startswith(_STANDARD_LIBRARY) and "-packages" not in path
    return is_standard or path.startswith((*OWN_FOLDERS, "<frozen ")) or _KERAS in path


def is_users_frame(frame: FrameType) -> bool:
    """Not so the methods that `dataclasses` and `namedtuple` write."""
    return not (
        _passes_calls_on(frame.f_code.co_filename)
        or frame.f_code.co_qualname.startswith("__create_fn__.")
        or str(frame.f_globals.get("__name__")).startswith("namedtuple_")
    )


class SourceLine(NamedTuple):
    """A place in the user's program."""

    code: CodeType
    number: int
    gradient_of: str = ""  # The op at this line, if it is its gradient that is running.
    part: str = ""  # Of a Keras model, whose own lines are not the user's.

    def __str__(self) -> str:
        path = self.code.co_filename
        place = f"in {os.path.basename(path)}:{self.number}, {self.code.co_name}"
        if self.part:
            place = f"in {self.part}, called {place}"
        if self.gradient_of:
            place = f"in the gradient of {self.gradient_of}, which ran {place}"
        text = linecache.getline(path, self.number).strip()
        return f"{place}:  {text}" if text else place


def user_line() -> SourceLine | None:
    """The innermost frame of the user's own code, unless ops are applied on behalf of one."""
    if state.line is not None:
        return state.line
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and (
        _passes_calls_on(frame.f_code.co_filename)
        or frame.f_code.co_qualname[:14] == "__create_fn__."  # Written by `dataclasses`.
    ):
        frame = frame.f_back
    return None if frame is None else SourceLine(frame.f_code, frame.f_lineno, "", state.part)


def is_read_by_user(depth: int = 2) -> bool:
    """Whether the caller's result goes to code that is neither eagerflow's nor Keras's."""
    frame: FrameType | None = sys._getframe(depth)
    while frame is not None and _passes_calls_on((code := frame.f_code).co_filename):
        if not (
            code.co_filename.startswith(_AUTOGRAPH) or code.co_qualname.startswith(_HANDING_ON)
        ):
            return False
        frame = frame.f_back
    return True


def note_unknown_size() -> None:
    """The caller is about to tell that a size is unknown."""
    if state.sizes is not None and is_read_by_user(3):
        state.sizes.note_unknown()


def signature_of(function: Any) -> inspect.Signature:
    """Its annotations are not evaluated: they may name what exists only for type checkers."""
    if sys.version_info >= (3, 14):
        import annotationlib

        return inspect.signature(function, annotation_format=annotationlib.Format.STRING)
    return inspect.signature(function)
