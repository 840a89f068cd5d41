"""Opens scopes, and notices the user's code that runs in them without having been rewritten.

Such code has no source, or a library called it. It is taken to read every name that it mentions,
of its globals and of all that it can reach.
"""

from __future__ import annotations

import gc
import os
import re
import sys
import threading
import types
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from eagerflow._src.core.convert import convert
from eagerflow._src.core.module import Module
from eagerflow._src.core.source import OWN_FOLDERS
from eagerflow._src.tracing.autograph.source import definition_of
from eagerflow._src.tracing.autograph.syntax import only_logged
from eagerflow._src.tracing.guards import steps
from eagerflow._src.tracing.guards.exposure import Reach, hand_over, note_function
from eagerflow._src.tracing.guards.recording import Recording, Scope, active
from eagerflow._src.tracing.guards.roles import Role, role_in
from eagerflow._src.tracing.guards.steps import CONTENTS, MISSING, Step, take
from eagerflow._src.tracing.guards.watching import Watch, is_plain_tensor

REWRITTEN = object()  # The last constant of rewritten code.
_FOLDER = os.path.dirname(__file__)
_CONVERT, _SEARCH = convert.__code__, Module._members.__code__
# Code that mentions one of these may read any attribute.
_REFLECTIVE = {"vars", "dir", "getattr", "hasattr", "attrgetter", "__dict__", "AttributeError"}
_REFLECTIVE |= {"__getattribute__", "__match_args__"}
_pausing: set[int] = set()  # The threads that have turned the garbage collector off.


def is_rewritten(code: types.CodeType) -> bool:
    return bool(code.co_consts) and code.co_consts[-1] is REWRITTEN


def _names_in(code: types.CodeType) -> set[str]:
    """Its names, and the words in its strings, which `getattr` or `format` may take as names."""
    constants = [c for held in code.co_consts for c in (held if type(held) is tuple else [held])]
    text = " ".join(c for c in constants if type(c) is str and len(c) < 200)
    names = {*code.co_names, *re.findall(r"[^\W\d]\w*", text)}
    return names | {"vars"} if _REFLECTIVE.intersection(code.co_names) else names - {"vars"}


@contextmanager
def _without_collections() -> Iterator[None]:
    """A collection runs the finalizers of other objects, which would pass for the trace's code."""
    try:
        if gc.isenabled():
            _pausing.add(threading.get_ident())
            gc.disable()
        yield
    finally:
        if threading.get_ident() in _pausing:
            _resume_collections()


def _resume_collections() -> None:
    if _pausing:
        _pausing.clear()
        gc.enable()


if hasattr(os, "register_at_fork"):  # The thread that would resume them may not be in the child.
    os.register_at_fork(after_in_child=_resume_collections)


class _Observer:
    """Python tells it of each call on this thread."""

    def __init__(self, recording: Recording, base: types.FrameType) -> None:
        self.recording, self.base = recording, base
        self.names: set[str] = set()  # One function may read what another fetched.
        self.noted: set[str] = set()  # Those that such code only logs.
        self.exposed: dict[int, Any] = {}
        self.nested: set[int] = set()  # Code whose functions the trace itself makes.
        self.logged: dict[types.CodeType, set[str]] = {}
        self.debugger: Any = None

    @contextmanager
    def installed(self) -> Iterator[None]:
        """Takes the place of a debugger's or a profiler's hook, whichever is free."""
        is_profile = sys.gettrace() is not None and sys.getprofile() is None
        get, install = (
            (sys.getprofile, sys.setprofile) if is_profile else (sys.gettrace, sys.settrace)
        )
        self.debugger = get()
        install(hook := self.on_event if self.debugger is None else self.on_shared_event)
        self.recording.is_complete = lambda: get() is hook  # Until a breakpoint takes over.
        try:
            with _without_collections():
                yield
        finally:
            self.recording.is_complete = bool  # Breaks a cycle, so that all it holds dies now.
            if get() is hook:
                install(self.debugger)

    def on_shared_event(self, frame: types.FrameType, event: str, result: Any) -> Any:
        hook = sys.gettrace()
        self.on_event(frame, event, result)
        following = self.debugger(frame, event, result)
        sys.settrace(hook)  # A coverage tool puts itself back.
        return following

    def on_event(self, frame: types.FrameType, event: str, result: Any) -> Any:
        code = frame.f_code
        if code is _CONVERT:
            return self.on_conversion(frame, event, result)
        if event == "call" and (code is _SEARCH or not code.co_filename.startswith(OWN_FOLDERS)):
            try:
                self.on_call(frame)
            except Exception:  # What it may have read is unknown, so the trace serves only once.
                self.recording.is_complete = bool
        return None

    def on_conversion(self, frame: types.FrameType, event: str, result: Any) -> Any:
        if event == "return" and is_plain_tensor(result):
            for scope in (scope for scope in self.recording.scopes if not scope.is_block):
                if (record := scope.records.get(id(frame.f_locals["value"]))) and record.mentions:
                    record.conversions.append((record.mentions, Watch(result)))
        return self.on_conversion

    def on_call(self, frame: types.FrameType) -> None:
        recording, code, caller = self.recording, frame.f_code, frame.f_back
        if code is _SEARCH:
            for scope in recording.scopes:
                scope.searched[id(frame.f_locals["self"])] = frame.f_locals["self"]
        elif is_rewritten(code):
            self.note_run(code)
        elif self.is_unfollowed(frame):
            self.note_run(code)
            self.expose(frame)
        elif self.names and caller and self.is_unfollowed(caller):
            is_library = role_in(frame.f_globals) is Role.LIBRARY
            hand_over(recording, frame.f_locals.values() if is_library else (), Reach.ALL)

    def is_unfollowed(self, frame: types.FrameType) -> bool:
        is_users = not is_rewritten(frame.f_code) and role_in(frame.f_globals) is Role.USER
        return is_users and not self.recording.is_reporting and not self.is_outside(frame)

    def note_run(self, code: types.CodeType) -> None:
        self.recording.commit()
        for scope in self.recording.scopes:
            scope.ran.add(id(code))

    def is_outside(self, frame: Any) -> bool:
        """Whether it runs for an import, a log or a tool, or for the guards themselves."""
        while frame is not None and frame is not self.base and not is_rewritten(frame.f_code):
            is_own = frame.f_code.co_filename.startswith(_FOLDER)
            if is_own or role_in(frame.f_globals) is Role.OUTSIDE:
                return True
            frame = frame.f_back
        return False

    def expose(self, frame: types.FrameType) -> None:
        recording, code, space = self.recording, frame.f_code, frame.f_globals
        given, names = dict(frame.f_locals), _names_in(code)
        first = given.get(code.co_varnames[0]) if code.co_argcount else None
        if code.co_name == "__init__" and not steps.own_dict(first):
            recording.made[id(first)] = first
        caller = role_in(frame.f_back.f_globals) if frame.f_back else None
        if caller is Role.FRAMEWORK and id(first) not in recording.made:
            recording.root(first, "self")  # It may have been kept where guards do not look.
        if code.co_name != "<module>" or "__name__" in space:  # Or `eval` was handed them.
            recording.root(space, "")
        cells: list[tuple[str, Any]] = []
        for function in self.functions_of(code, given):
            note_function(recording, function)
            cells += zip(code.co_freevars, function.__closure__ or (), strict=True)
        self.nested.update(map(id, code.co_consts))
        package = getattr(space.get("__spec__"), "parent", "")

        def reached(names: set[str], skipped: set[str]) -> list[Any]:
            values = [recording.read(space, Step("item", n), n in space) for n in names]
            values += [recording.read(cell, CONTENTS) for n, cell in cells if n not in skipped]
            values += [value for n, value in given.items() if n not in skipped]
            values += [space] if "globals" in names else []
            modules = [
                m for n in code.co_names for m in (n, f"{package}.{n}")
            ]  # It may import them.
            return [x for x in (*values, *map(sys.modules.get, modules)) if not steps.is_value(x)]

        if code not in self.logged:
            self.logged[code] = only_logged(definition_of(code, space))
        self.noted |= (logged := self.logged[code])
        if self.noted:  # Note how they are now, in case other code reads them.
            recording.begin_aside()
            values = [*reached(names, set()), *self.exposed.values()]
            hand_over(recording, values, frozenset(self.names | self.noted | names))
            recording.aside = None
        values = reached(names := names - logged, logged)
        older = [] if names <= self.names else list(self.exposed.values())
        self.names |= names
        self.exposed.update({id(value): value for value in values})
        hand_over(recording, values + older, frozenset(self.names))

    def functions_of(self, code: types.CodeType, given: dict[str, Any]) -> list[Any]:
        """A frame does not tell which function it runs, nor so which cells and defaults it has."""

        def fitting(functions: Any) -> list[Any]:
            values = [id(given.get(name, MISSING)) for name in code.co_freevars]
            found = [f for f in functions if type(f) is types.FunctionType and f.__code__ is code]
            return [
                f for f in found if [id(take(c, CONTENTS)) for c in f.__closure__ or ()] == values
            ]

        found = fitting(self.recording.functions[id(code)].values())
        has_state = any(steps.is_a(value, list | dict | set) for value in given.values())
        has_state |= not {"__class__"}.issuperset(code.co_freevars)
        if not found and has_state and id(code) not in self.nested:
            for function in (found := fitting(gc.get_referrers(code))):
                self.recording.root(function, code.co_name)
            self.nested.update([] if found else [id(code)])
        return found


@contextmanager
def entered(scope: Scope) -> Iterator[Recording]:
    """Record in `scope` too, for the length of a block."""
    outer = active.recording
    active.recording = recording = outer or Recording()
    recording.commit()
    recording.scopes.append(scope)
    try:
        with nullcontext() if outer else _Observer(recording, sys._getframe(2)).installed():
            yield recording
    finally:
        active.recording = outer
        recording.scopes.pop()
        for watch in scope.all_watches():
            watch.close()
    if recording.refusal is not None:
        raise recording.refusal
