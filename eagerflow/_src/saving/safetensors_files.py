"""Variables to and from a safetensors file, named as PyTorch would: `layers.0.kernel`."""

from __future__ import annotations

import importlib
import os
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from eagerflow._src.core import dtypes
from eagerflow._src.core.dtypes import DType
from eagerflow._src.core.errors import (
    DataLossError,
    DTypeError,
    NotFoundError,
    UnimplementedError,
    UnknownError,
    locate,
)
from eagerflow._src.core.interrupts import uninterrupted
from eagerflow._src.core.replicas import on_first_worker
from eagerflow._src.core.tensor import Array
from eagerflow._src.core.variable import Variable
from eagerflow._src.formats import files
from eagerflow._src.formats.streams import file_errors
from eagerflow._src.saving.assignment import check_fits
from eagerflow._src.saving.restoring import catch_up
from eagerflow._src.saving.status import describe_mismatch
from eagerflow._src.saving.trackables import is_optional, track

_DTYPES: dict[str, DType] = {
    **{f"{d.kind.upper()}{8 * d.size}": d for d in dtypes.REALS - {dtypes.bfloat16}},
    "BF16": dtypes.bfloat16,
    "BOOL": dtypes.bool_,
    "C64": dtypes.complex64,
}


def _variables(root: Any) -> dict[str, Variable]:
    catch_up()
    objects, names, found = track(root), {0: ""}, dict[str, Variable]()
    for number, (_, path, children) in enumerate(objects):
        for name, child in children.items():
            names.setdefault(child, f"{names.get(number, path)}.{name}" if number else name)
    for number, (value, _, _) in enumerate(objects):
        if is_optional(value):
            continue
        if isinstance(value, Variable) and found.setdefault(names[number], value) is not value:
            raise ValueError(f"two variables would both be called {names[number]!r}")
    return found


@contextmanager
def _explained(path: str, kind: type[Exception]) -> Iterator[None]:
    from safetensors import SafetensorError

    try:
        with file_errors(path):
            yield
    except SafetensorError as error:
        raise locate(kind(f"{path}: {error}.")) from None  # type: ignore[type-var]


@on_first_worker
def save_safetensors(root: Any, path: Any, metadata: Mapping[str, str] | None = None) -> None:
    """Write the variables of a module, checkpoint, list or dictionary."""
    from safetensors.numpy import save_file

    path, arrays = os.fsdecode(path), {}
    for name, variable in _variables(root).items():
        if variable.dtype not in _DTYPES.values():
            raise locate(DTypeError(f"safetensors cannot hold {name}, a {variable.dtype.name}."))
        arrays[name] = np.asarray(variable.array, order="C")
    with _explained(path, UnknownError), files.replacing(path) as temporary:
        save_file(arrays, temporary, None if metadata is None else dict(metadata))


def load_safetensors(path: Any, into: Any = None, strict: bool = True) -> dict[str, Array] | None:
    """Give a file's arrays by name, or assign them to the variables of `into`.

    With `strict`, each variable must be in the file. If this raises, nothing has changed.
    """
    from safetensors import safe_open

    importlib.import_module("ml_dtypes")  # Teaches NumPy the name "bfloat16".
    path = os.fsdecode(path)
    with _explained(path, DataLossError):
        os.stat(path)  # The library's own error does not say what is missing.
        with safe_open(path, "numpy") as file:
            names, variables = list(file.keys()), {} if into is None else _variables(into)
            wanted = names if into is None else [name for name in names if name in variables]
            if missing := sorted(variables.keys() - names):
                if strict:
                    raise locate(NotFoundError(describe_mismatch(path, missing, names)))
                if not wanted:
                    warnings.warn(describe_mismatch(path, missing, names), stacklevel=2)
            for name in wanted:
                # A slice in a local would keep the file mapped for as long as an error lives.
                kind, dims = file.get_slice(name).get_dtype(), file.get_slice(name).get_shape()
                if (dtype := _DTYPES.get(kind)) is None:
                    raise locate(UnimplementedError(f"{path}: {name} is {kind}."))
                if into is not None:
                    is_slot = dtype is vars(variable := variables[name]).get("_saved_dtype")
                    check_fits(
                        variable,
                        tuple(dims),
                        variable.dtype if is_slot else dtype,
                        f"{path}: {name}",
                    )
            if into is None:
                return {name: file.get_tensor(name) for name in wanted}
            with uninterrupted():
                for name in wanted:
                    value = file.get_tensor(name).astype(variables[name].dtype.numpy, copy=False)
                    variables[name].assign(value)
    return None
