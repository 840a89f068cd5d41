"""An imaginary card: checked memory, a stream that lags, and kernels built for the host.

Work runs only when the host waits for it, so a missing wait gives a wrong result.
"""

import ctypes
import functools
import hashlib
import inspect
import mmap
import os
import re
import subprocess
import threading
import weakref
from collections import Counter, defaultdict, deque
from pathlib import Path
from types import SimpleNamespace

import cupy
import numpy as np
from cuda.bindings import nvrtc

HERE = Path(__file__).parent
BUILT = HERE / "__pycache__" / "built"
FAULTS = [None, "a barrier was missed", "an access is out of bounds", "an access is misaligned"]
_HEAD = r"__global__ void (?:__launch_bounds__\((\d+)\) )?(\w+)\(([^)]*)\)"
_MEMORY_BYTES, _UNIT = 8 << 30, 512

state = SimpleNamespace()
counts = Counter()
lock = threading.RLock()
this_thread = type("Thread", (threading.local,), {"device": 0, "has_context": False})()
_queue, _free = deque(), defaultdict(list)


def reset():
    drain()
    counts.clear()
    vars(state).update(memory=2**40, capability=90, processors=132, captures={}, broken=set())


def check_call(original, *args, **kwargs):
    """Raise TypeError as the real function would. Some keep their signatures only as text."""
    try:
        signature = inspect.signature(original)
    except ValueError:
        text = original.__doc__ or ""
        unknown = [name for name in kwargs if not re.search(rf"\b{name}\b", text)]
        if unknown:
            raise TypeError(f"{original} takes no {unknown}") from None
    else:
        signature.bind(*args, **kwargs)


def like(original, **members):
    """A namespace that has only names of the original, and checks calls against its signatures."""

    def checking(real, function):
        return lambda *args, **kwargs: (
            check_call(real, *args, **kwargs) or function(*args, **kwargs)
        )

    return SimpleNamespace(**{
        name: checking(getattr(original, name), member) if inspect.isfunction(member) else member
        for name, member in members.items()
        if getattr(original, name) is not None
    })  # fmt: skip


def enqueue(action, stream=0):
    if stream:
        state.captures[stream].add(action)
    else:
        _queue.append(action)


def advance():
    """Run one piece of queued work. Gives whether there was any."""
    with lock:
        if not _queue:
            return False
        _queue.popleft()()
        return True


def drain():
    while advance():
        pass


def _built(name, source, *options, check=lambda: None):
    digest = hashlib.sha256(repr((source, options, _header())).encode()).hexdigest()
    if not (path := BUILT / f"{name}-{digest:.24}.so").exists():
        check()
        BUILT.mkdir(parents=True, exist_ok=True)
        draft = f"{path}.{os.getpid()}.{threading.get_ident()}"
        command = ["c++", "-xc++", "-", "-std=c++17", "-w", "-pipe", "-shared", "-fPIC", *options]
        subprocess.run([*command, "-o", draft], input=source, text=True, check=True)
        os.replace(draft, path)
    return path


@functools.cache
def _header():
    return (HERE / "kernel.h").read_text()


@functools.cache
def _runtime():
    source = (HERE / "threads.cpp").read_text()
    library = ctypes.CDLL(_built("threads", source, "-O2", "-fcf-protection=none"), os.RTLD_GLOBAL)
    library.memory_map, library.shadow_map = (
        np.frombuffer(
            mmap.mmap(-1, size, mmap.MAP_PRIVATE | getattr(mmap, "MAP_NORESERVE", 0x4000)), np.uint8
        )
        for size in (_MEMORY_BYTES, _MEMORY_BYTES // 16)
    )
    library.used = _UNIT
    words = {"memory": library.memory_map.ctypes.data, "shadow": library.shadow_map.ctypes.data}
    for name, word in {**words, "memory_size": _MEMORY_BYTES}.items():
        ctypes.c_uint64.in_dll(library, name).value = word
    return library


def allocate(size, is_pinned=False):
    """Bytes of 0xFF, which is NaN and -1. As in CuPy's pools, dead memory is reused at once."""
    assert not state.captures, "an allocation during a capture"
    if size > state.memory:
        raise cupy.cuda.memory.OutOfMemoryError(size, 0)
    runtime, room = _runtime(), (size // _UNIT + 2) * _UNIT
    with lock:
        if free := _free[room, is_pinned]:
            start = free.pop()
        else:
            start, runtime.used = runtime.used, runtime.used + room
    region = runtime.memory_map[start : start + room]

    def claim():
        region[:] = 0xFF
        runtime.shadow_map[start // 16 : (start + room) // 16] = np.clip(
            size - np.arange(0, room, 16), 0, 16
        )

    def release():
        if is_pinned:  # The host may write to it before queued work has read it.
            region[:] = 0xFF
        _free[room, is_pinned].append(start)

    claim() if is_pinned else enqueue(claim)
    owner = (ctypes.c_char * size).from_address(region.ctypes.data)
    weakref.finalize(owner, release).atexit = False
    return np.frombuffer(owner, np.uint8) if size else region[:0]


def array_at(address, dtype, shape, strides=None):
    """Of allocated memory, with strides in elements."""
    dtype, runtime = np.dtype(dtype), _runtime()
    strides = strides or [int(np.prod(shape[n + 1 :])) for n in range(len(shape))]
    start = address - runtime.memory_map.ctypes.data
    last = (
        start
        + (sum(s * (n - 1) for s, n in zip(strides, shape, strict=True)) + 1) * dtype.itemsize
        - 1
    )
    allowed = runtime.shadow_map[start // 16 : last // 16 + 1]
    assert start > 0 and allowed.all() and allowed[-1] > last % 16, FAULTS[2]
    return np.ndarray(
        shape, dtype, runtime.memory_map, start, [s * dtype.itemsize for s in strides]
    )


def compile_with_nvrtc(code, *options):
    """Gives the PTX, and the log."""
    _, program = nvrtc.nvrtcCreateProgram(code.encode(), b"step.cu", 0, [], [])
    (status,) = nvrtc.nvrtcCompileProgram(program, len(options), [x.encode() for x in options])
    log = bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1])
    nvrtc.nvrtcGetProgramLog(program, log)
    assert status == nvrtc.nvrtcResult.NVRTC_SUCCESS, log.decode()
    ptx = bytearray(nvrtc.nvrtcGetPTXSize(program)[1])
    nvrtc.nvrtcGetPTX(program, ptx)
    nvrtc.nvrtcDestroyProgram(program)
    return ptx.decode(), log.decode()


class Kernel(SimpleNamespace):
    by_handle = {}  # noqa: RUF012

    def launching(self, blocks, threads, table):
        """The parameters are copied now, as the driver does."""
        assert 0 < blocks < 2**31 and 0 < threads <= self.most_threads and self.parameters <= 512
        pointers = (ctypes.c_uint64 * self.parameters).from_address(table)
        words = (ctypes.c_uint64 * self.parameters)(
            *[ctypes.c_uint64.from_address(p).value for p in pointers]
        )

        def run():
            counts["kernels"] += 1
            fault = _runtime().launch(self.entry, words, blocks, threads, counts["kernels"] % 3 > 0)
            assert not fault, f"{FAULTS[fault]} in\n{self.text}"

        return run


def built_module(code, options):
    """The module for the host. It must also compile for the card."""
    _runtime()
    heads = re.findall(_HEAD, code)
    entries = [
        f'extern "C" void run_{name}(const Word* w) {{ {name}('
        + ", ".join(f"w[{n}]" for n in range(parameters.count(",") + 1))
        + "); }"
        for _, name, parameters in heads
    ]
    flags = [
        "-nostdlib",
        "-ffp-contract=off",
        "-fno-strict-aliasing",
        "-fno-gnu-unique",
        "-Wl,-Bsymbolic",
    ]
    return _built(
        options[0].removeprefix("-arch="),
        "\n".join([_header(), code, *entries]),
        *flags,
        check=lambda: compile_with_nvrtc(code, *options),
    )


def kernels_of(path, code):
    """By name."""
    library, kernels = ctypes.CDLL(path), {}
    counts["modules"] += 1
    for most, name, parameters in re.findall(_HEAD, code):
        kernels[name] = kernel = Kernel(
            entry=getattr(library, f"run_{name}"),
            parameters=parameters.count(",") + 1,
            most_threads=int(most or 1024),
            text=code[code.index(name) :].split('extern "C"')[0],
            device=this_thread.device,
        )
        Kernel.by_handle[id(kernel)] = kernel
    return kernels


reset()
