"""Converters of elementwise ops, reductions and products."""

from __future__ import annotations

import math
from typing import Any

from eagerflow._src.core import dtypes
from eagerflow._src.formats.onnx.builder import Builder, Converter, Value, constant, direct, static

_SAME_NAME = [
    "Abs", "Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "BitwiseAnd", "BitwiseOr",
    "BitwiseXor", "Ceil", "Cos", "Cosh", "Elu", "Equal", "Erf", "Exp", "Floor", "Greater", "Less",
    "Log", "Mul", "Neg", "Pow", "Reciprocal", "Relu", "Sigmoid", "Sign", "Sin", "Sinh", "Softplus",
    "Sqrt", "Sub", "Tan", "Tanh",
]  # fmt: skip
_RENAMED = {
    "AddV2": "Add", "GreaterEqual": "GreaterOrEqual", "Invert": "BitwiseNot", "IsInf": "IsInf",
    "IsNan": "IsNaN", "LessEqual": "LessOrEqual", "LogicalAnd": "And", "LogicalNot": "Not",
    "LogicalOr": "Or", "LogicalXor": "Xor", "Maximum": "Max", "Minimum": "Min", "RealDiv": "Div",
    "Rint": "Round",
}  # fmt: skip


def select(g: Builder, condition: Value, x: Value, y: Value) -> Value:
    if x.dtype is dtypes.bool_:  # ONNX Runtime has no Where for these.
        return g.Or(g.And(condition, x), g.And(g.Not(condition), y))
    return g.Where(condition, x, y)


def _log1p(g: Builder, x: Value) -> Value:
    """The ratio cancels the error of rounding `1 + x`."""
    total = g.Add(x, 1)
    rounded = g.Sub(total, 1)
    corrected = g.Mul(g.Log(total), g.Where(g.Equal(rounded, x), 1, g.Div(x, rounded)))
    return g.Where(g.Equal(rounded, 0), x, corrected)


def _expm1(g: Builder, x: Value) -> Value:
    """Near zero, the form with tanh does not cancel."""
    half = g.Tanh(g.Mul(x, 0.5))
    small = g.Div(g.Mul(half, 2), g.Sub(1, half))
    return g.Where(g.Less(g.Abs(x), 0.5), small, g.Sub(g.Exp(x), 1))


def _floor_mod(g: Builder, x: Value, y: Value) -> Value:
    if x.dtype.is_integer:
        return g.Mod(x, y)
    rest = g.Mod(x, y, fmod=1)
    return g.Where(g.Less(g.Mul(g.Sign(rest), g.Sign(y)), 0), g.Add(rest, y), rest)


def _floor_divide(g: Builder, x: Value, y: Value) -> Value:
    return g.Div(g.Sub(x, g.Mod(x, y)), y) if x.dtype.is_integer else g.Floor(g.Div(x, y))


def _truncate_divide(g: Builder, x: Value, y: Value) -> Value:
    ratio = g.Div(x, y)
    return ratio if x.dtype.is_integer else g.Mul(g.Sign(ratio), g.Floor(g.Abs(ratio)))


def _unless_zero(g: Builder, tested: Value, result: Value) -> Value:
    return g.Where(g.Equal(tested, 0), 0, result)


def _reduction(op_type: str) -> Converter:
    def convert(g: Builder, x: Value, *, axis: Any, keepdims: bool) -> Value:
        operand = g.cast(x, dtypes.int32) if x.dtype is dtypes.bool_ else x
        attrs = {"keepdims": int(keepdims), "noop_with_empty_axes": int(axis is not None)}
        axes = [] if axis is None else [_axes(g, x, axis)]
        result = getattr(g, op_type)(operand, *axes, **attrs)
        return g.Greater(result, 0) if x.dtype is dtypes.bool_ else result

    return convert


def _axes(g: Builder, x: Value, axis: Any) -> Value:
    """ONNX Runtime passes over negative axes when the input is empty."""
    axes = g.vector(axis)
    return axes if axes.array is None or not x.dims else constant(axes.array % x.rank)


def _arg_extremum(op_type: str) -> Converter:
    def convert(g: Builder, x: Value, *, axis: Any, dtype: dtypes.DType) -> Value:
        x = x if x.dtype.is_floating or x.dtype.size > 4 else g.cast(x, dtypes.float64)
        return g.cast(getattr(g, op_type)(x, axis=static(axis, "axis"), keepdims=0), dtype)

    return convert


def swap_last_axes(g: Builder, x: Value) -> Value:
    return g.Transpose(x, perm=[*range(x.rank - 2), x.rank - 1, x.rank - 2])


def _top_k(g: Builder, x: Value, count: Any, descending: bool) -> Any:
    """The values and their places."""
    length = g.Shape(x, start=-1) if count is None else g.vector(count)
    outputs = [g.new_value(x.dtype), g.new_value(dtypes.int64)]
    return g.add("TopK", [x, length], outputs, largest=int(descending))


CONVERTERS: dict[str, Converter] = {
    **{name: direct(name) for name in _SAME_NAME},
    **{name: direct(other) for name, other in _RENAMED.items()},
    "Cast": lambda g, x, dtype: g.cast(x, dtype),
    "Conj": lambda g, x: g.Add(x, 0),  # Add refuses complex numbers.
    "DivNoNan": lambda g, x, y: _unless_zero(g, y, g.Div(x, y)),
    "Erfc": lambda g, x: g.Sub(1, g.Erf(x)),
    "Expm1": _expm1,
    "FloorDiv": _floor_divide,
    "FloorMod": _floor_mod,
    "IsFinite": lambda g, x: g.Less(g.Abs(x), math.inf),
    "LeakyRelu": lambda g, x, alpha: g.LeakyRelu(x, alpha=float(alpha)),
    "Log1p": _log1p,
    "MulNoNan": lambda g, x, y: _unless_zero(g, y, g.Mul(x, y)),
    "NotEqual": lambda g, x, y: g.Not(g.Equal(x, y)),
    "Relu6": lambda g, x: g.Clip(x, 0, 6),
    "Rsqrt": lambda g, x: g.Reciprocal(g.Sqrt(x)),
    "SelectV2": select,
    "Square": lambda g, x: g.Mul(x, x),
    "TruncateDiv": _truncate_divide,
    "TruncateMod": direct("Mod", fmod=1),
    "Xdivy": lambda g, x, y: _unless_zero(g, x, g.Div(x, y)),
    "Xlog1py": lambda g, x, y: _unless_zero(g, x, g.Mul(x, _log1p(g, y))),
    "Xlogy": lambda g, x, y: _unless_zero(g, x, g.Mul(x, g.Log(y))),
    "All": _reduction("ReduceMin"),
    "Any": _reduction("ReduceMax"),
    "EuclideanNorm": _reduction("ReduceL2"),
    "Max": _reduction("ReduceMax"),
    "Mean": _reduction("ReduceMean"),
    "Min": _reduction("ReduceMin"),
    "Prod": _reduction("ReduceProd"),
    "Sum": _reduction("ReduceSum"),
    "ArgMax": _arg_extremum("ArgMax"),
    "ArgMin": _arg_extremum("ArgMin"),
    "ArgSort": lambda g, x, **attrs: g.cast(_top_k(g, x, **attrs)[1], dtypes.int32),
    "Sort": lambda g, x, descending: _top_k(g, x, None, descending)[0],
    "Cumsum": lambda g, x, axis, exclusive, reverse: g.CumSum(
        x, g.int64(axis), exclusive=int(exclusive), reverse=int(reverse)
    ),
    "MatMul": lambda g, a, b, transpose_a, transpose_b: g.MatMul(
        swap_last_axes(g, a) if transpose_a else a, swap_last_axes(g, b) if transpose_b else b
    ),
    "MatrixTranspose": swap_last_axes,
}
