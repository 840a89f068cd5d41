"""Functions of each element."""

from __future__ import annotations

import math
from typing import Any

import eagerflow as tf
from keras_eagerflow.src.tensors import (
    cast,
    convert_to_tensor,
    countable,
    inexact,
    on_floats,
    on_promoted,
    on_tensor,
    promoted,
    shape,
)


def _on_bools(op: Any) -> Any:
    return lambda *operands: op(*[cast(x, "bool") for x in operands])


def _test_of_floats(op: Any, otherwise: bool) -> Any:
    return on_tensor(lambda x: op(x) if x.dtype.is_floating else tf.fill(shape(x), otherwise))


add = on_promoted(tf.add, tf.logical_or)
subtract = on_promoted(tf.subtract)
multiply = on_promoted(tf.multiply, tf.logical_and)
divide = true_divide = on_floats(tf.divide)
divide_no_nan = on_floats(tf.math.divide_no_nan)
floor_divide = on_promoted(tf.math.floordiv)
mod = on_promoted(tf.math.floormod)
power = on_promoted(tf.pow)
maximum = on_promoted(tf.maximum, tf.logical_or)
minimum = on_promoted(tf.minimum, tf.logical_and)
equal = on_promoted(tf.equal)
not_equal = on_promoted(tf.not_equal)
greater = on_promoted(tf.greater)
greater_equal = on_promoted(tf.greater_equal)
less = on_promoted(tf.less)
less_equal = on_promoted(tf.less_equal)

logical_and = _on_bools(tf.logical_and)
logical_or = _on_bools(tf.logical_or)
logical_not = _on_bools(tf.logical_not)
logical_xor = _on_bools(tf.math.logical_xor)
bitwise_and = on_promoted(tf.bitwise.bitwise_and, tf.logical_and)
bitwise_or = on_promoted(tf.bitwise.bitwise_or, tf.logical_or)
bitwise_xor = on_promoted(tf.bitwise.bitwise_xor, tf.math.logical_xor)
bitwise_invert = bitwise_not = on_tensor(lambda x: ~x if x.dtype.is_bool else tf.bitwise.invert(x))
bitwise_left_shift = left_shift = on_promoted(tf.bitwise.left_shift)
bitwise_right_shift = right_shift = on_promoted(tf.bitwise.right_shift)

arccos = on_floats(tf.acos)
arccosh = on_floats(tf.acosh)
arcsin = on_floats(tf.asin)
arcsinh = on_floats(tf.asinh)
arctan = on_floats(tf.atan)
arctan2 = on_floats(tf.atan2)
arctanh = on_floats(tf.atanh)
ceil = on_floats(tf.math.ceil)
cos = on_floats(tf.cos)
cosh = on_floats(tf.cosh)
exp = on_floats(tf.exp)
expm1 = on_floats(tf.math.expm1)
floor = on_floats(tf.floor)
i0 = on_floats(tf.math.bessel_i0)
log = on_floats(tf.math.log)
log10 = on_floats(lambda x: tf.math.log(x) / math.log(10))
log1p = on_floats(tf.math.log1p)
log2 = on_floats(lambda x: tf.math.log(x) / math.log(2))
nextafter = on_floats(tf.math.nextafter)
reciprocal = on_floats(tf.math.reciprocal)
sin = on_floats(tf.sin)
sinh = on_floats(tf.sinh)
sqrt = on_floats(tf.sqrt)
tan = on_floats(tf.tan)
tanh = on_floats(tf.tanh)

abs = absolute = on_tensor(lambda x: x if x.dtype.is_bool or x.dtype.is_unsigned else tf.abs(x))
conj = conjugate = on_tensor(lambda x: tf.math.conj(x) if x.dtype.is_complex else x)
copy = on_tensor(tf.identity)
imag = on_tensor(lambda x: tf.math.imag(x) if x.dtype.is_complex else tf.zeros_like(x))
negative = on_tensor(tf.negative)
real = on_tensor(lambda x: tf.math.real(x) if x.dtype.is_complex else x)
sign = on_tensor(tf.sign)
square = on_tensor(lambda x: tf.square(countable(x) if x.dtype.is_bool else x))
trunc = on_tensor(lambda x: tf.sign(x) * tf.floor(tf.abs(x)) if x.dtype.is_floating else x)

isfinite = _test_of_floats(tf.math.is_finite, True)
isinf = _test_of_floats(tf.math.is_inf, False)
isnan = _test_of_floats(tf.math.is_nan, False)
isneginf = _test_of_floats(lambda x: tf.equal(x, -math.inf), False)
isposinf = _test_of_floats(lambda x: tf.equal(x, math.inf), False)


def isreal(x: Any) -> Any:
    return equal(imag(x), 0)


def signbit(x: Any) -> Any:
    return tf.bitcast(cast(x, "float32"), tf.int32) < 0


def sinc(x: Any) -> Any:
    angle = math.pi * inexact(x)
    return tf.where(tf.equal(angle, 0), 1, tf.sin(angle) / angle)


def heaviside(x1: Any, x2: Any) -> Any:
    x1, x2 = map(inexact, promoted(x1, x2))
    return tf.where(tf.equal(x1, 0), x2, (tf.sign(x1) + 1) / 2)


def ldexp(x1: Any, x2: Any) -> Any:
    if convert_to_tensor(x2).dtype.is_inexact:
        raise TypeError("ldexp exponent must be an integer type.")
    return cast(cast(x1, "float64") * 2.0 ** cast(x2, "float64"), inexact(x1).dtype)


def logaddexp(x1: Any, x2: Any) -> Any:
    x1, x2 = map(inexact, promoted(x1, x2))
    larger = tf.where(x1 > x2, x1, x2)
    total = larger + tf.math.softplus(tf.where(x1 > x2, x2, x1) - larger)
    return tf.where(tf.math.is_inf(larger), larger, total)


def logaddexp2(x1: Any, x2: Any) -> Any:
    return logaddexp(inexact(x1) * math.log(2), inexact(x2) * math.log(2)) / math.log(2)


def lcm(x1: Any, x2: Any) -> Any:
    x1, x2 = map(abs, promoted(x1, x2))

    def reduce(a: Any, b: Any) -> Any:
        return tf.where(b > 0, b, a), tf.where(b > 0, a % tf.maximum(b, 1), 0)

    start = (x1 + tf.zeros_like(x2), x2 + tf.zeros_like(x1))
    divisor = tf.while_loop(lambda _, b: tf.reduce_any(b > 0), reduce, start)[0]
    return x1 // tf.maximum(divisor, 1) * x2


def clip(x: Any, x_min: Any, x_max: Any) -> Any:
    x = convert_to_tensor(x)
    x = countable(x) if x.dtype.is_bool else x
    x = x if x_min is None else maximum(x, x_min)
    return x if x_max is None else minimum(x, x_max)


def round(x: Any, decimals: int = 0) -> Any:
    x = convert_to_tensor(x)
    if decimals == 0 or (decimals > 0 and not x.dtype.is_inexact):
        return tf.round(x) if x.dtype.is_inexact else x
    return cast(tf.round(cast(x, "float64") * 10.0**decimals) / 10.0**decimals, x.dtype)


def isclose(
    x1: Any, x2: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Any:
    x1, x2 = map(inexact, promoted(x1, x2))
    is_near = (tf.abs(x1 - x2) <= atol + rtol * tf.abs(x2)) & isfinite(x2)
    return is_near | tf.equal(x1, x2) | (isnan(x1) & isnan(x2) & equal_nan)


def nan_to_num(x: Any, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    x = convert_to_tensor(x)
    if not x.dtype.is_floating:
        return x
    high = float(x.dtype.max) if posinf is None else posinf
    low = float(x.dtype.min) if neginf is None else neginf
    return tf.where(isnan(x), nan, tf.where(isposinf(x), high, tf.where(isneginf(x), low, x)))
