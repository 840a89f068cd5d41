"""Queues of tensors between threads. Each op is a callback, so it works in every mode."""

from __future__ import annotations

import collections
import math
import random
import threading
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from eagerflow._src.core import dtypes, nest
from eagerflow._src.core.convert import convert
from eagerflow._src.core.dtypes import DType, as_dtype
from eagerflow._src.core.errors import (
    CancelledError,
    InvalidArgumentError,
    OutOfRangeError,
    UnimplementedError,
    locate,
)
from eagerflow._src.core.tensor import Tensor
from eagerflow._src.core.tensor_shape import TensorShape, as_dims
from eagerflow._src.ops.arrays.conversion import get_static_value
from eagerflow._src.ops.arrays.creation import zero_of
from eagerflow._src.ops.arrays.shaping import ensure_shape
from eagerflow._src.ops.random.streams import GlobalStreams
from eagerflow._src.tracing.callbacks import numpy_function


class QueueBase:
    """A queue of tuples of tensors. `enqueue` waits for room, and `dequeue` for an element.

    Its elements belong to this object, and so are shared by all sessions.
    """

    _least = 0  # How many elements must stay, until it is closed.

    def __init__(
        self,
        capacity: int,
        dtypes: Any,
        shapes: Any = None,
        names: Any = None,
        shared_name: str | None = None,
        name: str = "fifo_queue",
    ) -> None:
        if shared_name:
            raise locate(UnimplementedError("queues cannot be shared by name; share the object."))
        self.dtypes = list(map(as_dtype, nest.flatten(dtypes)))
        if shapes is not None and not all(
            isinstance(x, list | tuple | TensorShape) for x in shapes or [0]
        ):
            shapes = [shapes]
        self._dims = (
            [None] * len(self.dtypes)
            if shapes is None
            else list(map(as_dims, [shapes] if isinstance(shapes, TensorShape) else shapes))
        )
        self.shapes = None if shapes is None else list(map(TensorShape, self._dims))
        self.names, self.name = None if names is None else nest.flatten(names), name
        if {len(self._dims), len(self.names or self.dtypes)} != {len(self.dtypes)}:
            raise ValueError("a queue needs as many shapes and names as dtypes")
        self._capacity = math.inf if capacity < 0 else capacity
        self._items: collections.deque[Any] = collections.deque()
        self._changed = threading.Condition()
        self._is_closed = self._is_cancelled = False

    def _put(self, elements: Iterable[Any]) -> None:
        with self._changed:
            if self._is_closed:
                raise CancelledError(f"queue {self.name} is closed.")
            for element in elements:
                self._changed.wait_for(
                    lambda: len(self._items) < self._capacity or self._is_cancelled
                )
                if self._is_cancelled:
                    raise CancelledError(f"queue {self.name} was closed while this waited.")
                self._items.append(element)
                self._changed.notify_all()

    def _pop(self) -> Any:
        return self._items.popleft()

    def _take(self, count: int, fewest: int) -> list[Any]:
        taken: list[Any] = []
        with self._changed:
            while len(taken) < count:
                self._changed.wait_for(lambda: len(self._items) > self._least or self._is_closed)
                if not self._items:
                    break
                taken.append(self._pop())
                self._changed.notify_all()
            if len(taken) < min(fewest, count):
                self._items.extendleft(reversed(taken))
                raise OutOfRangeError(
                    f"queue {self.name} is closed, and has {len(taken)} of {count} elements."
                )
        return taken

    def _parts(self, vals: Any, leading: list[None]) -> list[Tensor]:
        if isinstance(vals, Mapping) != bool(self.names):
            raise ValueError("a queue takes a dictionary if, and only if, it has names")
        if self.names:
            vals = [vals[name] for name in self.names]
        vals = vals if isinstance(vals, list | tuple) else [vals]
        parts = zip(vals, self.dtypes, self._dims, strict=True)
        return [
            ensure_shape(convert(x, dtype), TensorShape(leading) + dims) for x, dtype, dims in parts
        ]

    def _given(self, parts: list[Tensor], leading: list[Any]) -> Any:
        for part, dims in zip(parts, self._dims, strict=True):
            part.set_shape(TensorShape(leading) + dims)
        if self.names:
            return dict(zip(self.names, parts, strict=True))
        return parts[0] if len(parts) == 1 else parts

    def enqueue(self, vals: Any, name: str | None = None) -> Any:
        """Add one element."""
        return numpy_function(
            lambda *parts: self._put([parts]), self._parts(vals, []), None, name=name
        )

    def enqueue_many(self, vals: Any, name: str | None = None) -> Any:
        """Add each row as an element."""
        parts = self._parts(vals, [None])
        return numpy_function(
            lambda *xs: self._put(list(zip(*xs, strict=True))), parts, None, name=name
        )

    def dequeue(self, name: str | None = None) -> Any:
        """Remove one element. Raises OutOfRangeError once the queue is closed and empty."""
        return self._given(
            numpy_function(lambda: self._take(1, 1)[0], [], self.dtypes, name=name), []
        )

    def _stacked(self, column: list[Any], dims: Any, dtype: DType) -> Any:
        """With zeros after the elements that are smaller than others."""
        sizes = np.max([np.shape(x) for x in column], 0) if column else [n or 0 for n in dims]
        batch = np.full([len(column), *map(int, sizes)], zero_of(dtype).array, dtype.numpy)
        for row, x in enumerate(column):
            corner: Any = row, *map(slice, np.shape(x))
            batch[corner] = np.asarray(x, dtype.numpy)[()]
        return batch

    def _batch(self, n: Any, is_exact: bool, name: str | None) -> Any:
        pads = isinstance(self, PaddingFIFOQueue)
        if not all(dims is not None and (pads or None not in dims) for dims in self._dims):
            raise locate(InvalidArgumentError("a batch needs a queue that was given shapes."))

        def take(count: Any) -> list[Any]:
            rows = self._take(int(count), int(count) if is_exact else 1)
            kinds = enumerate(zip(self._dims, self.dtypes, strict=True))
            return [self._stacked([row[i] for row in rows], *kind) for i, kind in kinds]

        return self._given(
            numpy_function(take, [n], self.dtypes, name=name),
            [get_static_value(n) if is_exact else None],
        )

    def dequeue_many(self, n: Any, name: str | None = None) -> Any:
        """Remove `n` elements, and stack them."""
        return self._batch(n, True, name)

    def dequeue_up_to(self, n: Any, name: str | None = None) -> Any:
        """As `dequeue_many`, but a closed queue may give fewer."""
        return self._batch(n, False, name)

    def close_now(self, cancels: bool) -> None:
        with self._changed:
            self._is_closed, self._is_cancelled = True, self._is_cancelled or cancels
            self._changed.notify_all()

    def close(self, cancel_pending_enqueues: bool = False, name: str | None = None) -> Any:
        """Refuse new elements, and let those that wait to dequeue go on."""
        return numpy_function(lambda: self.close_now(cancel_pending_enqueues), [], None, name=name)

    def is_closed(self, name: str | None = None) -> Tensor:
        return ensure_shape(
            numpy_function(lambda: self._is_closed, [], dtypes.bool_, name=name), []
        )

    def size(self, name: str | None = None) -> Tensor:
        return ensure_shape(
            numpy_function(lambda: len(self._items), [], dtypes.int32, name=name), []
        )


class FIFOQueue(QueueBase):
    """Gives its elements in the order that they came."""


class PaddingFIFOQueue(QueueBase):
    """A `FIFOQueue` whose shapes may have unknown sizes, which a batch pads with zeros."""


class RandomShuffleQueue(QueueBase):
    """Gives its elements in random order, and keeps `min_after_dequeue` until it is closed."""

    def __init__(
        self,
        capacity: int,
        min_after_dequeue: int,
        dtypes: Any,
        shapes: Any = None,
        names: Any = None,
        seed: int | None = None,
        shared_name: str | None = None,
        name: str = "random_shuffle_queue",
    ) -> None:
        super().__init__(capacity, dtypes, shapes, names, shared_name, name)
        seeds = GlobalStreams.seed, seed
        self._least = min_after_dequeue
        self._random = random.Random(None if seeds == (None, None) else repr(seeds))

    def _pop(self) -> Any:
        place = self._random.randrange(len(self._items))
        self._items[place], self._items[-1] = self._items[-1], self._items[place]
        return self._items.pop()
