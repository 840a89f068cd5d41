"""Looks at the user's code: which line is calling into eagerflow, and what a function takes."""

from __future__ import annotations

import contextlib
import inspect
import linecache
import os
import sys
from types import CodeType, FrameType
from typing import Any, NamedTuple

from eagerflow.core.context import state

_PACKAGE = os.path.dirname(os.path.dirname(__file__))
OWN_FOLDERS = (_PACKAGE + os.sep, os.path.join(os.path.dirname(_PACKAGE), "keras_eagerflow", ""))
# Frames that only pass a call on. `with tf.device(...)` goes through contextlib.
_PASSING = (*OWN_FOLDERS, contextlib.__file__, "<frozen importlib.")
_KERAS = os.path.join(os.sep + "keras", "src", "")


class SourceLine(NamedTuple):
    """A place in the user's program."""

    code: CodeType
    number: int
    gradient_of: str = ""  # The op at this line, if it is its gradient that is running.

    def __str__(self) -> str:
        path = self.code.co_filename
        place = f"in {os.path.basename(path)}:{self.number}, {self.code.co_name}"
        if self.gradient_of:
            place = f"in the gradient of {self.gradient_of}, which ran {place}"
        text = linecache.getline(path, self.number).strip()
        return f"{place}:  {text}" if text else place


def user_line() -> SourceLine | None:
    """The innermost frame outside eagerflow and Keras, unless ops are applied on behalf of one."""
    if state.line is not None:
        return state.line
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and (
        (path := frame.f_code.co_filename).startswith(_PASSING) or _KERAS in path
    ):
        frame = frame.f_back
    return None if frame is None else SourceLine(frame.f_code, frame.f_lineno)


def signature_of(function: Any) -> inspect.Signature:
    """Its annotations are not evaluated: they may name what exists only for type checkers."""
    if sys.version_info >= (3, 14):
        import annotationlib

        return inspect.signature(function, annotation_format=annotationlib.Format.STRING)
    return inspect.signature(function)
