"""A compiled step as plain data. It holds no address, so another process can use it."""

from __future__ import annotations

import enum
from typing import Any, NamedTuple, TypeAlias

# A number, or a Python expression in the sizes `s0`, `s1` and so on.
Formula: TypeAlias = int | str


class Place(enum.IntEnum):
    """Something that gets an address. It is described by its kind, followed by these parts."""

    NOWHERE = 0
    CODE = 1  # The first instruction.
    FUNCTION = 2  # library's number, name
    CONSTANT = 3  # bytes
    TEMPORARY = 4  # first and last moment of use, size
    OPERAND = 5  # number


class Blueprint(NamedTuple):
    # Each word of the instructions is a formula plus the address of one of `places`.
    words: list[Formula]
    bases: list[int]
    places: list[tuple[Any, ...]]
    # For each operand: its dtype's name, its shape, and its strides unless it is dense.
    arguments: list[tuple[str, list[Formula], list[int]]]
    variables: list[tuple[str, list[Formula], list[int]]]
    results: list[tuple[str, list[Formula], list[int]]]
    written: list[bool]  # For each variable.
    symbols: int  # How many sizes it takes.
    definitions: list[str]  # Statements that give further sizes.
    condition: str  # What the sizes must meet.
    cycles: float  # Roughly, with one round of each loop.
    has_loops: bool
    # For each kernel's instruction: its position, its node's number, a summary, its multiply-adds.
    launches: list[tuple[int, int, str, Formula]]
