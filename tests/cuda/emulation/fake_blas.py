"""A stand-in for cuBLASLt, by its documentation: matrices are column-major."""

import ctypes
import itertools

import numpy as np
from nvmath.bindings import cublasLt as real

from tests.cuda.emulation import machine
from tests.cuda.emulation.machine import counts, like, state

_TYPES = {0: "float32", 1: "float64", 2: "float16", 14: "bfloat16"}
_WORKSPACE = 1024
_objects, _handles = {}, itertools.count(1)


def _new(**fields):
    _objects[handle := next(_handles)] = fields
    return handle


def _setter(dtype_of):
    def set_attribute(handle, name, address, size):
        dtype = np.dtype(dtype_of(name))
        assert size == dtype.itemsize
        _objects[handle][name.name] = int(np.frombuffer(ctypes.string_at(address, size), dtype)[0])

    return set_attribute


def heuristic(handle, plan, a, b, c, d, wishes, most, found, count):
    result = real.MatmulHeuristicResult.from_ptr(found, most)
    result[0].workspace_size = _WORKSPACE
    _objects[found] = dict(_objects[wishes])
    ctypes.c_int.from_address(count).value = "refuses blas" not in state.broken


def matmul(
    handle, plan, alpha, a, of_a, b, of_b, beta, c, of_c, d, of_d, algorithm, room, size, stream
):
    plan, wishes = dict(_objects[plan]), _objects[algorithm]
    scalar = ctypes.c_double if plan["scale"] == 1 else ctypes.c_float
    assert (scalar.from_address(alpha).value, scalar.from_address(beta).value) == (1, 0)
    assert (
        size >= _WORKSPACE and not room % 256 and _objects[of_a]["type"] == _objects[of_b]["type"]
    )

    def matrices(address, layout, letter):
        x = _objects[layout]
        shape = x.get("BATCH_COUNT", 1), x["rows"], x["columns"]
        strides = x.get("STRIDED_BATCH_OFFSET", 0), 1, x["lead"]
        array = machine.array_at(address, _TYPES[x["type"]], shape, strides)
        alignment = wishes.get(f"MIN_ALIGNMENT_{letter}_BYTES", 256)
        assert x["lead"] >= x["rows"] and not address % alignment
        return array.mT if plan.get(f"TRANS{letter}") else array

    def factor(x):
        is_cut = plan["compute"] == 77 or "inexact blas" in state.broken
        x = (
            (x.view(np.uint32) & ~np.uint32(0x1FFF)).view(np.float32)
            if is_cut and x.dtype == "f"
            else x
        )
        return x.astype(np.float64)

    def run():
        counts["blas"] += 1
        result = matrices(d, of_d, "D")
        machine.array_at(room, np.uint8, [size])[...] = 0xFF
        with np.errstate(all="ignore"):
            total = factor(matrices(a, of_a, "A")) @ factor(matrices(b, of_b, "B"))
            if plan.get("EPILOGUE") == real.Epilogue.BIAS:
                total += machine.array_at(
                    plan["BIAS_POINTER"], result.dtype, [result.shape[1], 1]
                ).astype(float)
            result[...] = total

    machine.enqueue(run, stream)


blas = like(
    real,
    create=lambda: _new(),
    matmul_desc_create=lambda compute, scale: _new(compute=compute, scale=scale),
    matrix_layout_create=lambda *x: _new(
        **dict(zip(("type", "rows", "columns", "lead"), x, strict=True))
    ),
    matmul_preference_create=lambda: _new(),
    matmul_preference_destroy=lambda handle: _objects.pop(handle),
    matmul_desc_set_attribute=_setter(real.get_matmul_desc_attribute_dtype),
    matrix_layout_set_attribute=_setter(real.get_matrix_layout_attribute_dtype),
    matmul_preference_set_attribute=_setter(real.get_matmul_preference_attribute_dtype),
    matmul_algo_get_heuristic=heuristic,
    matmul=matmul,
    **{name: getattr(real, name) for name in dir(real) if name[0].isupper()},
)
