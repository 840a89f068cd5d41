"""A sparse tensor as Python lists, one for each row along its last axis."""

from __future__ import annotations

import itertools
from collections import defaultdict
from typing import Any

import numpy as np

from eagerflow._src.core.errors import InvalidArgumentError
from eagerflow._src.core.tensor import Array

Rows = defaultdict[tuple[int, ...], list[Any]]


def rows_of(indices: Array, values: Array, dense_shape: Array) -> Rows:
    """The stored values of each row, in order, by the row's coordinates."""
    if not len(dense_shape) or ((indices < 0) | (indices >= dense_shape)).any():
        raise InvalidArgumentError(f"needs coordinates inside the shape {dense_shape.tolist()}.")
    order = np.lexsort(indices.T[::-1])
    rows, listed = indices[order, :-1], values[order].tolist()
    is_first = np.ones(len(rows), bool)
    is_first[1:] = (rows[1:] != rows[:-1]).any(1)
    spans = itertools.pairwise([*np.flatnonzero(is_first).tolist(), len(rows)])
    keys = map(tuple, rows[is_first].tolist())
    return defaultdict(list, zip(keys, [listed[start:end] for start, end in spans], strict=True))
