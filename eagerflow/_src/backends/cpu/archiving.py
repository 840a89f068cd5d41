"""An assembled step as bytes, for the cache on disk."""

from __future__ import annotations

import marshal

import numpy as np

from eagerflow._src.backends.cpu.assembling import Assembly
from eagerflow._src.backends.cpu.blueprint import Blueprint, Place
from eagerflow._src.backends.cpu.jit import library_of
from eagerflow._src.core.storage import aligned_copy


def to_bytes(assembly: Assembly) -> bytes:
    objects = [library.object_code for library in assembly.libraries]
    return marshal.dumps((tuple(assembly.blueprint), objects))


def from_bytes(archive: bytes) -> Assembly:
    parts, objects = marshal.loads(archive)
    blueprint = Blueprint(*parts)
    for number, (kind, *details) in enumerate(blueprint.places):
        if kind == Place.CONSTANT:
            blueprint.places[number] = kind, aligned_copy(np.frombuffer(details[0], np.uint8))
    return Assembly(blueprint, [*map(library_of, objects)])
