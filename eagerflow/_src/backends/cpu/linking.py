"""Compiles independent functions on several cores, with the routines that they call."""

from __future__ import annotations

import threading
from contextlib import suppress

from eagerflow._src.backends.cpu.builder import Function, Module, Routine
from eagerflow._src.backends.cpu.jit import COMPILE_LOCK, Library
from eagerflow._src.core.cores import intra_op_threads

_LINES_PER_THREAD = 400
_MOST_THREADS = 4  # Each keeps some megabytes afterwards.


def compile_functions(module: Module) -> dict[str, Library]:
    """The library of each of the module's functions, which must not call each other."""
    with COMPILE_LOCK:
        given = dict.fromkeys(item for function in module.functions for item in function.given)
        routines = [item for item in given if isinstance(item, Routine) and item.library is None]
        libraries = {Library(part): part for part in _divided([*module.functions, *routines])}
        _generate_code(list(libraries))
        homes = {f.name: library for library, part in libraries.items() for f in part.functions}
        for routine in routines:
            routine.library = homes[routine.name]
    return homes


def _divided(functions: list[Function]) -> list[Module]:
    """Modules of about equal size."""
    lines = sum(function.size for function in functions)
    count = min(intra_op_threads(), _MOST_THREADS, len(functions), lines // _LINES_PER_THREAD or 1)
    sizes = {Module(): 0 for _ in range(count)}
    for function in sorted(functions, key=lambda function: -function.size):
        part = min(sizes, key=sizes.__getitem__)
        part.functions.append(function)
        part.declarations |= function.module.declarations
        sizes[part] += function.size + 20
    return list(sizes)


def _generate_code(libraries: list[Library]) -> None:
    helpers = [threading.Thread(target=library.generate_code) for library in libraries[1:]]
    try:
        for helper in helpers:
            with suppress(RuntimeError):  # If no thread can start, `address` does the work.
                helper.start()
        for library in libraries[:1]:
            library.generate_code()
    finally:
        for helper in filter(threading.Thread.is_alive, helpers):
            helper.join()
