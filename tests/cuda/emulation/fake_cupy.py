"""A stand-in for CuPy on two imaginary GPUs.

Like CuPy, its arrays refuse to turn into NumPy's or to mix with them. Only names and arguments that
the installed CuPy has are accepted. What it was seen to do unlike NumPy on a card, this does too.
"""

import contextlib
import itertools
import math
import weakref
from types import SimpleNamespace

import cupy as real
import cupyx as real_cupyx
import numpy as np
import scipy.linalg

from tests.cuda.emulation import machine
from tests.cuda.emulation.machine import check_call, counts, like, state, this_thread


def unwrapped(value, allows_host=False):
    if isinstance(value, ndarray):
        assert value.device == this_thread.device, "an array is on another GPU"
        machine.drain()
        return value.values
    if isinstance(value, np.ndarray) and not allows_host:
        raise TypeError("Unsupported type <class 'numpy.ndarray'>")
    if type(value) in (list, tuple):
        return type(value)(unwrapped(item, allows_host) for item in value)
    return value


def wrapped(value, source=None):
    if isinstance(value, list | tuple):
        return (list if type(value) is list else tuple)(wrapped(item, source) for item in value)
    if not isinstance(value, np.ndarray | np.generic):
        return value
    if value.dtype.kind in "OSU":
        raise TypeError(f"Unsupported dtype {value.dtype}")
    if source is not None and value is source.values:
        return source
    if source is not None and np.may_share_memory(value, source.values):
        return source.viewed(value)
    result = ndarray(value.shape, value.dtype)
    if value.flags.f_contiguous and value.ndim > 1:
        result.values = result.values.reshape(value.shape[::-1]).T
    machine.drain()
    result.values[...] = value
    return result


class Mirror:
    """A function or namespace of CuPy, which does what NumPy's does."""

    def __init__(self, original, counterpart, owner=None):
        self._original, self._counterpart, self._owner = original, counterpart, owner

    def __getattr__(self, name):
        original, counterpart = getattr(self._original, name), getattr(self._counterpart, name)
        is_shared = isinstance(counterpart, type | float)
        return counterpart if is_shared else Mirror(original, counterpart)

    def __call__(self, *args, **kwargs):
        check_call(self._original, *[self._owner] * (self._owner is not None), *args, **kwargs)
        machine.drain()
        result = self._counterpart(*unwrapped(args), **{k: unwrapped(v) for k, v in kwargs.items()})
        first = next((x for x in (self._owner, *args) if isinstance(x, ndarray)), None)
        return wrapped(result, first)


class Pool:
    """Counts as CuPy's does: what is freed stays in the total."""

    def __init__(self):
        self.used = self.total = 0

    def lend(self, memory):
        self.used += memory.size
        self.total = max(self.total, self.used)
        if memory.size:
            weakref.finalize(memory.base, self._take_back, memory.size).atexit = False

    def _take_back(self, size):
        self.used -= size

    def shrink(self):
        self.total = self.used


pool = Pool()


def alloc(size):
    memory = machine.allocate(size)
    pool.lend(memory)
    return SimpleNamespace(ptr=memory.ctypes.data, mem=memory, device=this_thread.device)


class ndarray(np.lib.mixins.NDArrayOperatorsMixin):
    def __init__(self, shape, dtype, memptr=None):
        size = math.prod(shape) * np.dtype(dtype).itemsize
        memptr = memptr or alloc(size)
        self.memory, self.device = memptr.mem, memptr.device
        start = memptr.ptr - self.memory.ctypes.data
        self.values = self.memory[start : start + size].view(dtype).reshape(shape)

    def viewed(self, values):
        view = object.__new__(ndarray)
        view.memory, view.values, view.device = self.memory, values, self.device
        return view

    @property
    def data(self):
        return SimpleNamespace(ptr=self.values.ctypes.data, mem=self.memory, device=self.device)

    def __array__(self, *args, **kwargs):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    def __array_ufunc__(self, ufunc, method, *inputs, **options):
        options = {name: unwrapped(value) for name, value in options.items()}
        return wrapped(getattr(ufunc, method)(*unwrapped(inputs), **options))

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        original, value = getattr(real.ndarray, name), getattr(self.values, name)
        return Mirror(original, value, self) if callable(value) else wrapped(value, self)

    def __setattr__(self, name, value):
        if name in ("real", "imag"):
            setattr(self.values, name, unwrapped(value))
        else:
            object.__setattr__(self, name, value)

    def get(self):
        counts["downloads"] += 1
        return unwrapped(self).copy()

    def __getitem__(self, index):
        parts = unwrapped(index if type(index) is tuple else (index,), allows_host=True)
        machine.drain()
        return wrapped(self.values[parts if any(x is ... for x in parts) else (*parts, ...)], self)

    def __setitem__(self, index, value):
        unwrapped(self)[unwrapped(index, allows_host=True)] = unwrapped(value)

    def __len__(self):
        return len(self.values)

    def __bool__(self):
        return bool(self.get())

    def __dlpack_device__(self):
        return 2, self.device


class Stream:
    numbers = itertools.count(100)

    def __init__(self, **arguments):
        check_call(real.cuda.Stream, **arguments)
        self.ptr = next(self.numbers) if arguments else 0

    def use(self):
        assert not self.ptr


class Event:
    def __init__(self, **arguments):
        check_call(real.cuda.Event, **arguments)
        self.pending = []

    def record(self):
        self.pending.append(None)
        machine.enqueue(self.pending.pop)

    def synchronize(self):
        while self.pending and machine.advance():
            pass


def set_device(number):
    this_thread.device, this_thread.has_context = number, True


def device(number):
    attributes = {"MultiProcessorCount": state.processors}
    return like(real.cuda.Device, compute_capability=str(state.capability), attributes=attributes)


def zeros_pinned(shape, dtype):
    pinned = machine.allocate(shape, is_pinned=True)
    pinned[:] = 0
    return pinned


@contextlib.contextmanager
def errstate(linalg):
    this_thread.raises = linalg == "raise"
    try:
        yield
    finally:
        this_thread.raises = False


def quiet_unless_asked(function):
    """cuSOLVER's failures are noticed only on request."""

    def call(a, *others):
        assert all(a.shape[:-1] == b.shape[:-1] for b in others), "CuPy does not broadcast these"
        assert getattr(this_thread, "raises", False), "a failure would go unnoticed"
        return function(a, *others)

    return call


def triangular_solve(a, b, lower):
    return scipy.linalg.solve(np.tril(a) if lower else np.triu(a), b, assume_a="gen")


def widening_where(*operands):
    result = np.where(*operands)
    return result.astype(np.float32) if result.dtype == "bfloat16" else result


Stream.null = Stream()
cupy = Mirror(real, np)
cupy.ndarray, cupy.from_dlpack = ndarray, lambda producer: producer
cupy.get_default_memory_pool = lambda: like(
    real.cuda.MemoryPool,
    free_all_blocks=pool.shrink,
    used_bytes=lambda: pool.used,
    total_bytes=lambda: pool.total,
)
cupy.where = Mirror(real.where, widening_where)
cupy.argsort = Mirror(real.argsort, lambda x, axis: np.argsort(x, axis, kind="stable"))
cupy.linalg = Mirror(real.linalg, np.linalg)
for _name in ("solve", "inv", "cholesky"):
    _original, _function = getattr(real.linalg, _name), getattr(np.linalg, _name)
    setattr(cupy.linalg, _name, Mirror(_original, quiet_unless_asked(_function)))
cupy.cuda = like(
    real.cuda,
    alloc=alloc,
    Device=device,
    Event=Event,
    Stream=Stream,
    get_current_stream=lambda: Stream.null,
    runtime=like(
        real.cuda.runtime,
        getDevice=lambda: this_thread.device,
        setDevice=set_device,
        getDeviceCount=lambda: 2,
    ),
)
extras = like(real_cupyx, zeros_pinned=zeros_pinned, errstate=errstate)
linalg = SimpleNamespace(solve_triangular=Mirror(triangular_solve, triangular_solve))
