"""Giving objects their saved values: all of them, or if anything is wrong, none."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np

from eagerflow._src.core import shapes
from eagerflow._src.core.dtypes import DType
from eagerflow._src.core.errors import DTypeError, InvalidArgumentError, ShapeError, locate
from eagerflow._src.core.shapes import Dims
from eagerflow._src.core.storage import WRITE_LOCK, Cell
from eagerflow._src.core.tensor import Array
from eagerflow._src.core.variable import Variable
from eagerflow._src.formats.bundle import BundleReader
from eagerflow._src.saving.trackables import VARIABLE_VALUE

# This much is read once and held. The rest is read twice: to check it, then into its variables.
_MOST_HELD_BYTES = 32 << 20


def check_fits(variable: Variable, dims: Dims, dtype: DType, subject: str) -> None:
    """Raise unless the variable can take the saved value that `subject` names."""
    if dtype is not variable.dtype:
        kind: Any = DTypeError
    elif not shapes.compatible(variable.dims, dims):
        kind = ShapeError
    else:
        return
    raise locate(
        kind(
            f"{subject} is {dtype.name} {shapes.show(dims)}, but variable {variable.name} is "
            f"{variable.dtype.name} {shapes.show(variable.dims)}. Nothing was restored."
        )
    )


def in_own_dtype(reader: BundleReader, key: str, variable: Variable) -> Array | None:
    """The saved value, if it is in another dtype that the variable's kind may be saved in.

    An optimizer's float32 slot may be in its variable's half type, and Keras's counters in int32.
    """
    dtype = reader.dtype(key)
    if dtype is variable.dtype or dtype is not vars(variable).get("_saved_dtype"):
        return None
    return reader.read(key).astype(variable.dtype.numpy)


def assign_all(reader: BundleReader, targets: Sequence[tuple[Any, Mapping[str, str]]]) -> None:
    """Restore each object from its keys. Hold back interrupts around this."""
    variables: list[tuple[Cell, str]] = []
    others, held, allowance = [], {}, _MOST_HELD_BYTES
    for target, keys in targets:
        first = next(iter(keys.values()))
        if isinstance(target, Variable) != (VARIABLE_VALUE in keys):
            message = f"{reader.prefix}: {first} is not the state of a {type(target).__name__}."
            raise locate(InvalidArgumentError(message))
        if isinstance(target, Variable):
            key = keys[VARIABLE_VALUE]
            dtype = reader.dtype(key)
            if (value := in_own_dtype(reader, key, target)) is not None:
                held[len(variables)], dtype = value, target.dtype
            check_fits(target, reader.dims(key), dtype, f"{reader.prefix}: {key}")
            variables.append((target.slot.cell, key))
        else:
            others.append((target, {name: reader.read(key) for name, key in keys.items()}))
    for number, (_, key) in enumerate(variables):
        if number in held:
            continue
        if (size := reader.size(key)) <= allowance:
            held[number], allowance = reader.read(key), allowance - size
        else:
            reader.verify(key)
    with ExitStack() as undo:
        for target, values in others:
            undo.callback(target._restore_values, target._checkpoint_values())
            target._restore_values(values)
        undo.pop_all()
    with WRITE_LOCK:
        for number, (cell, key) in enumerate(variables):
            is_reusable = type(cell.get()) is np.ndarray and cell.get().shape == reader.dims(key)
            if number in held or not is_reusable:
                cell.replace(held.pop(number) if number in held else reader.read(key))
            else:
                reader.read_into(key, cell.exclusive())
