"""A stand-in for CuPy on two imaginary GPUs.

Like CuPy, its arrays refuse to turn into NumPy's or to mix with them. Only names and arguments that
the installed CuPy has are accepted. Modules are compiled by NVRTC for sm_90, and then built for the
host and run under `emulation.h`.
"""

import ctypes
import inspect
import re
import subprocess
import tempfile
from pathlib import Path
from types import SimpleNamespace

import cupy as real
import numpy as np
from cuda.bindings import nvrtc
from nvmath.bindings import cublas as real_cublas

state = SimpleNamespace(
    device=0, capture=None, downloads=0, graph_launches=0, products=0, memory=2**40
)


def check_call(original, *args, **kwargs):
    """Raise TypeError as the real function would. Cython keeps some signatures only as text."""
    try:
        signature = inspect.signature(original)
    except ValueError:
        first_line = (original.__doc__ or "").strip().split("\n")[0]
        unknown = [name for name in kwargs if not re.search(rf"\b{name}\b", first_line)]
        if unknown and "**kwargs" not in first_line:
            raise TypeError(f"{original} takes no {unknown}") from None
    else:
        signature.bind(*args, **kwargs)


def unwrapped(value, allows_host=False):
    if isinstance(value, ndarray):
        assert value.device == state.device, "an array is on another GPU"
        return value.values
    if isinstance(value, np.ndarray) and not allows_host:
        raise TypeError("Unsupported type <class 'numpy.ndarray'>")
    if type(value) in (list, tuple):
        return type(value)(unwrapped(item, allows_host) for item in value)
    return value


def wrapped(value, source=None):
    if type(value) in (list, tuple):
        return type(value)(wrapped(item, source) for item in value)
    if not isinstance(value, np.ndarray | np.generic):
        return value
    if value.dtype.kind in "OSU":
        raise TypeError(f"Unsupported dtype {value.dtype}")
    if value.nbytes > state.memory:
        raise real.cuda.memory.OutOfMemoryError(value.nbytes, 0)
    is_view = source is not None and np.may_share_memory(value, source.values)
    return ndarray(np.asarray(value), source if is_view else None)


class Mirror:
    """A function or namespace of CuPy, which does what NumPy's does."""

    def __init__(self, original, counterpart, owner=None):
        self._original, self._counterpart, self._owner = original, counterpart, owner

    def __getattr__(self, name):
        original, counterpart = getattr(self._original, name), getattr(self._counterpart, name)
        is_shared = isinstance(counterpart, type | float)
        return counterpart if is_shared else Mirror(original, counterpart)

    def __call__(self, *args, **kwargs):
        assert state.capture is None, "an allocation during a capture"
        check_call(self._original, *[self._owner] * (self._owner is not None), *args, **kwargs)
        uploads = self._original in (real.asarray, real.array) and not isinstance(args[0], ndarray)
        if self._original is real.asarray and len(args) == 1 and not uploads and not kwargs:
            return args[0]
        values = [np.array(args[0]), *args[1:]] if uploads else unwrapped(args)
        result = self._counterpart(*values, **{k: unwrapped(v) for k, v in kwargs.items()})
        first = next((x for x in (self._owner, *args) if isinstance(x, ndarray)), None)
        return wrapped(result, first)


class ndarray(np.lib.mixins.NDArrayOperatorsMixin):
    def __init__(self, values, base):
        self.values, self.base, self.device = values, base, state.device

    @property
    def data(self):
        return SimpleNamespace(ptr=self.values.ctypes.data)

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

    def get(self):
        state.downloads += 1
        return self.values.copy()

    def __getitem__(self, index):
        return wrapped(self.values[unwrapped(index, allows_host=True)], self)

    def __setitem__(self, index, value):
        self.values[unwrapped(index, allows_host=True)] = unwrapped(value)

    def __len__(self):
        return len(self.values)

    def __bool__(self):
        return bool(self.get())

    def __int__(self):
        return int(self.get())

    def __format__(self, spec):
        return format(self.get(), spec)

    def __dlpack_device__(self):
        return 2, self.device


def queue(action):
    state.capture.append(action) if state.capture is not None else action()


def compile_with_nvrtc(code, options):
    _, program = nvrtc.nvrtcCreateProgram(code.encode(), b"step.cu", 0, [], [])
    flags = [flag.encode() for flag in ("-arch=sm_90", *options)]
    (status,) = nvrtc.nvrtcCompileProgram(program, len(flags), flags)
    log = bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1])
    nvrtc.nvrtcGetProgramLog(program, log)
    nvrtc.nvrtcDestroyProgram(program)
    assert status == nvrtc.nvrtcResult.NVRTC_SUCCESS, log.decode()


class RawModule:
    def __init__(self, **arguments):
        check_call(real.RawModule, **arguments)
        self.code = arguments["code"]
        compile_with_nvrtc(self.code, arguments["options"])
        header = Path(__file__).with_name("emulation.h")
        with tempfile.TemporaryDirectory() as folder:
            command = ["c++", "-xc++", "-", "-O1", "-ffp-contract=off", "-shared", "-fPIC"]
            command += ["-Wl,-Bsymbolic", "-include", header, "-o", f"{folder}/step.so"]
            subprocess.run(command, input=self.code, text=True, check=True)
            self.library = ctypes.CDLL(f"{folder}/step.so")

    def get_function(self, name):
        body = self.code.split(f"void {name}(")[1].split('extern "C"')[0]

        def launch(grid, block, arguments):
            assert len(arguments) == body.split(")")[0].count(",") + 1
            words = [
                x.data.ptr if isinstance(x, ndarray) else int(x.view(np.uint64)) for x in arguments
            ]
            shape = grid[0], block[0], "__syncthreads" in body

            def run():
                function, table = getattr(self.library, name), (ctypes.c_uint64 * 128)(*words)
                assert not self.library.launch(function, table, *shape), "a barrier was missed"

            queue(run)

        return launch


class Device:
    def __init__(self, number):
        self.number = number

    def __enter__(self):
        self.before, state.device = state.device, self.number

    def __exit__(self, *exception):
        state.device = self.before


class Stream:
    def __init__(self, **arguments):
        check_call(real.cuda.Stream, **arguments)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        pass

    def begin_capture(self):
        state.capture = []

    def end_capture(self):
        actions, state.capture = state.capture, None

        def launch():
            state.graph_launches += 1
            for action in actions:
                action()

        return SimpleNamespace(launch=launch)


def like(original, **members):
    assert all(hasattr(original, name) for name in members)
    return SimpleNamespace(**members)


def gemm(handle, flip_a, flip_b, m, n, k, alpha, *rest):
    """By cuBLAS's documentation: matrices are column-major."""
    check_call(real_cublas.gemm_strided_batched_ex, handle, flip_a, flip_b, m, n, k, alpha, *rest)
    a, b, beta, c, (batches, compute, _) = rest[:4], rest[4:8], rest[8], rest[9:13], rest[13:]
    is_double = real_cublas.ComputeType(compute).name == "COMPUTE_64F"
    scalar = ctypes.c_double if is_double else ctypes.c_float
    assert (scalar.from_address(alpha).value, scalar.from_address(beta).value) == (1, 0)

    def matrices(address, code, lead, between, rows, columns):
        assert lead >= rows
        dtype = np.dtype({0: "float32", 1: "float64", 2: "float16", 14: "bfloat16"}[code])
        size = ((batches - 1) * between + (columns - 1) * lead + rows) * dtype.itemsize
        memory = (ctypes.c_char * size).from_address(address)
        strides = [stride * dtype.itemsize for stride in (between, 1, lead)]
        return np.ndarray((batches, rows, columns), dtype, memory, 0, strides)

    def run():
        left = matrices(*a, k, m).mT if flip_a else matrices(*a, m, k)
        right = matrices(*b, n, k).mT if flip_b else matrices(*b, k, n)
        with np.errstate(all="ignore"):
            matrices(*c, m, n)[...] = left.astype(np.float64) @ right.astype(np.float64)

    state.products += 1
    queue(run)


def widening_where(*operands):
    """As on a card."""
    result = np.where(*operands)
    return result.astype(np.float32) if getattr(result, "dtype", None) == "bfloat16" else result


def checked(original):
    return lambda *args: check_call(original, *args)


cublas = like(
    real_cublas,
    gemm_strided_batched_ex=gemm,
    **{
        name: checked(getattr(real_cublas, name))
        for name in ("create", "set_stream", "set_workspace")
    },
)
cupy = Mirror(real, np)
cupy.RawModule, cupy.from_dlpack = RawModule, lambda producer: producer
cupy.where = Mirror(real.where, widening_where)
cupy.cuda = like(
    real.cuda, Device=Device, Stream=Stream, get_current_stream=lambda: SimpleNamespace(ptr=0)
)
