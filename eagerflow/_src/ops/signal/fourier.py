"""Discrete Fourier and cosine transforms. They run in the interpreter, on SciPy's FFT."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from eagerflow._src.core import dtypes, shapes
from eagerflow._src.core.convert import as_attribute, convert, integer_tensor
from eagerflow._src.core.cores import intra_op_threads
from eagerflow._src.core.dispatch import apply, spec_of
from eagerflow._src.core.dtypes import COMPLEXES, FLOATS, HALVES
from eagerflow._src.core.errors import ShapeError, locate
from eagerflow._src.core.op import UNKNOWN, Kind, Op, Spec, Typed, require_dtype
from eagerflow._src.core.shapes import Dims, positive_axis
from eagerflow._src.core.tensor import Array, Tensor, TensorLike
from eagerflow._src.loops import fields
from eagerflow._src.loops.fields import Field
from eagerflow._src.ops.arrays import creation
from eagerflow._src.ops.arrays.conversion import cast
from eagerflow._src.ops.arrays.joining import replaced, unstack
from eagerflow._src.ops.arrays.repeating import length_of, roll
from eagerflow._src.ops.arrays.shaping import requested_dims, reshape
from eagerflow._src.ops.batch_rules import same_op
from eagerflow._src.ops.families import unary
from eagerflow._src.ops.math.arithmetic import maximum, sqrt
from eagerflow._src.ops.math.complex_numbers import complex_dtype
from eagerflow._src.ops.math.logic import equal, select
from eagerflow._src.ops.math.reductions import reduced_dims
from eagerflow._src.ops.math.sorting import along_axis

_OPPOSITE_NORM = {"backward": "forward", "forward": "backward", "ortho": "ortho"}
_WIDE_FLOATS = FLOATS - HALVES
_THREADED_FROM = 1 << 18  # Elements. SciPy's threads are slow to wake.


def _with_length(dims: Dims, axis: int, length: Any) -> Dims:
    if dims is None:
        return None
    size = requested_dims((None if length is UNKNOWN else length,)) or ()
    return replaced(dims, positive_axis(axis, len(dims)), *size)


def _resize(xp: Any, x: Array, *, axis: int, length: int) -> Array:
    result = xp.zeros(_with_length(x.shape, axis, length), x.dtype)
    shared = (*[slice(None)] * (axis % x.ndim), slice(min(length, x.shape[axis])))
    result[shared] = x[shared]
    return result


def _lower_resize(out: Any, x: Field, *, axis: int, length: int) -> Field:
    shared = list(map(min, x.shape, out.dims))
    return fields.patched(fields.full(out.dims, x.dtype, 0), shared, lambda at: at, x.__getitem__)


RESIZE: Op = Op(
    "CropOrPad",
    impl=_resize,
    infer=lambda x, *, axis, length: Spec(_with_length(x.dims, axis, length), x.dtype),
    gradient=lambda g, x_shape, axis: resized(g, x_shape[axis], axis),
    lower=_lower_resize,
    batch=same_op("axis"),
    attributes={"axis": Kind.INTS, "length": Kind.INTS},
)


def resized(x: Tensor, length: Any, axis: int = -1) -> Tensor:
    """Cut short, or padded with zeros, to a length along an axis."""
    length = as_attribute(length)
    if type(length) is int and x.dims and x.dims[axis] == length:
        return x
    return apply(RESIZE, x, axis=axis, length=length)


@functools.cache
def _scipy_fft() -> Any:
    from scipy import fft

    return fft


def _workers(x: Array) -> int:
    return intra_op_threads() if x.size >= _THREADED_FROM else 1


def _zeros(xp: Any, out: Spec) -> Array:
    """The transform of nothing, which SciPy refuses."""
    return xp.zeros(out.dims, out.dtype.numpy)


def _fft(xp: Any, x: Array, *, axes: tuple[int, ...], inverse: bool, norm: str) -> Array:
    if not x.size:
        return _zeros(xp, _infer_fft(spec_of(x), axes=axes))
    transform = _scipy_fft().ifftn if inverse else _scipy_fft().fftn
    return transform(x, None, axes, norm, workers=_workers(x))


def _rfft(xp: Any, x: Array, *, norm: str) -> Array:
    if not x.size:
        return _zeros(xp, _infer_rfft(spec_of(x), norm=norm))
    return _scipy_fft().rfft(x, norm=norm, workers=_workers(x))


def _irfft(xp: Any, x: Array, *, length: int, norm: str) -> Array:
    if not x.size or not length:
        return _zeros(xp, _infer_irfft(spec_of(x), length=length, norm=norm))
    return _scipy_fft().irfft(x, length, norm=norm, workers=_workers(x))


def _dct(xp: Any, x: Array, *, kind: int) -> Array:
    return _scipy_fft().dct(x, kind, norm="ortho", workers=_workers(x)) if x.size else x


def _infer_fft(x: Typed, *, axes: tuple[int, ...], **attrs: Any) -> Spec:
    reduced_dims(x.dims, axes, True)  # Checks the axes.
    return Spec(x.dims, require_dtype(COMPLEXES, x))


def _infer_rfft(x: Typed, *, norm: str) -> Spec:
    length = x.dims[-1] if x.dims else None
    dims = _with_length(x.dims, -1, length and length // 2 + 1)
    return Spec(dims, complex_dtype(require_dtype(_WIDE_FLOATS, x)))


def _infer_irfft(x: Typed, *, length: Any, norm: str) -> Spec:
    return Spec(_with_length(x.dims, -1, length), require_dtype(COMPLEXES, x).real_dtype)


def _copies(spectrum: Tensor, length: Any) -> Tensor:
    """How often each frequency of a real signal's half spectrum occurs in the whole."""
    k = creation.range(length_of(spectrum, -1))
    return cast(select(equal(k, 0) | equal(2 * k, cast(length, k.dtype)), 1, 2), spectrum.dtype)


def _irfft_gradient(g: Tensor, x_shape: Any, length: Any, norm: str) -> Tensor:
    spectrum = apply(RFFT, g, norm=_OPPOSITE_NORM[norm])
    return resized(spectrum * _copies(spectrum, length), x_shape[-1])


FFT: Op = Op(
    "FFTND",
    impl=_fft,
    infer=_infer_fft,
    gradient=lambda g, axes, inverse, norm: apply(
        FFT, g, axes=axes, inverse=not inverse, norm=_OPPOSITE_NORM[norm]
    ),
    batch=same_op("axes"),
    dtypes=COMPLEXES,
    checks_itself=True,
    attributes={"axes": Kind.INTS, "inverse": Kind.FLAG, "norm": Kind.TEXT},
)
RFFT: Op = Op(
    "RFFT",
    impl=_rfft,
    infer=_infer_rfft,
    gradient=lambda g, x_shape, norm: apply(
        IRFFT,
        g / _copies(g, x_shape[-1]),
        length=as_attribute(x_shape[-1]),
        norm=_OPPOSITE_NORM[norm],
    ),
    batch=same_op(),
    dtypes=_WIDE_FLOATS,
    checks_itself=True,
    attributes={"norm": Kind.TEXT},
)
IRFFT: Op = Op(
    "IRFFT",
    impl=_irfft,
    infer=_infer_irfft,
    gradient=_irfft_gradient,
    batch=same_op(),
    dtypes=COMPLEXES,
    checks_itself=True,
    attributes={"length": Kind.INTS, "norm": Kind.TEXT},
)


def _prepared(
    x: TensorLike, lengths: Any, axes: Any, norm: str | None
) -> tuple[Tensor, list[Any], tuple[int, ...], str]:
    """The input, the length (or None) for each axis, the axes counted from the end, the norm."""
    tensor, axes = convert(x), as_attribute(axes)
    if (norm := norm or "backward") not in _OPPOSITE_NORM:
        raise ValueError(f"norm must be one of {list(_OPPOSITE_NORM)}, got {norm!r}")
    if isinstance(axes, Tensor):
        raise locate(ShapeError("the axes of a Fourier transform must be known."))
    if lengths is not None:
        lengths = unstack(reshape(integer_tensor(lengths), [-1]), axes and len(axes))
    if axes is None:
        axes = range(-len(tensor.shape if lengths is None else lengths), 0)
    if tensor.dims is not None:
        shapes.positive_axes(axes, len(tensor.dims))  # Checks them.
    axes = tuple([axis if axis < 0 else axis - len(tensor.shape) for axis in axes])
    return tensor, lengths or [None] * len(axes), axes, norm


def _fitted(x: Tensor, lengths: Sequence[Any], axes: Sequence[int]) -> Tensor:
    for length, axis in zip(lengths, axes, strict=True):
        x = x if length is None else resized(x, length, axis)
    return x


def _complex_transform(
    x: TensorLike, lengths: Any, axes: Any, norm: str | None, inverse: bool, name: str | None
) -> Tensor:
    x, lengths, axes, norm = _prepared(
        convert(x, None, dtypes.complex64 if not hasattr(x, "dtype") else None), lengths, axes, norm
    )
    return unary(FFT, _fitted(x, lengths, axes), name, axes=axes, inverse=inverse, norm=norm)


def fftnd(
    input_tensor: TensorLike,
    fft_length: Any = None,
    axes: Any = None,
    norm: str | None = None,
    name: str | None = None,
) -> Tensor:
    """The Fourier transform along the axes, which are first cut or padded to `fft_length`."""
    return _complex_transform(input_tensor, fft_length, axes, norm, False, name)


def ifftnd(
    input_tensor: TensorLike,
    fft_length: Any = None,
    axes: Any = None,
    norm: str | None = None,
    name: str | None = None,
) -> Tensor:
    """The inverse of `fftnd`."""
    return _complex_transform(input_tensor, fft_length, axes, norm, True, name)


def rfftnd(
    input_tensor: TensorLike,
    fft_length: Any = None,
    axes: Any = None,
    norm: str | None = None,
    name: str | None = None,
) -> Tensor:
    """As `fftnd` for real input, with only the non-negative frequencies of the last of the axes."""
    x, lengths, axes, norm = _prepared(input_tensor, fft_length, axes, norm)
    x = along_axis(_fitted(x, lengths, axes), axes[-1], lambda t: unary(RFFT, t, name, norm=norm))
    return fftnd(x, None, axes[:-1], norm) if axes[:-1] else x


def irfftnd(
    input_tensor: TensorLike,
    fft_length: Any = None,
    axes: Any = None,
    norm: str | None = None,
    name: str | None = None,
) -> Tensor:
    """The inverse of `rfftnd`. Without `fft_length`, the last of the axes gets an even length."""
    x, lengths, axes, norm = _prepared(input_tensor, fft_length, axes, norm)
    if axes[:-1]:
        x = ifftnd(_fitted(x, lengths[:-1], axes[:-1]), None, axes[:-1], norm)
    length = maximum(2 * length_of(x, axes[-1]) - 2, 0) if lengths[-1] is None else lengths[-1]
    return along_axis(
        x, axes[-1], lambda t: unary(IRFFT, t, name, length=as_attribute(length), norm=norm)
    )


def _shifted(x: TensorLike, axes: Any, direction: int, name: str | None) -> Tensor:
    tensor = convert(x)
    axes = range(len(tensor.shape)) if axes is None else np.atleast_1d(as_attribute(axes)).tolist()
    return roll(tensor, [direction * (length_of(tensor, a) // 2) for a in axes], list(axes), name)


def fftshift(x: TensorLike, axes: Any = None, name: str | None = None) -> Tensor:
    """Move frequency 0 to the middle of the given axes, or of all."""
    return _shifted(x, axes, 1, name)


def ifftshift(x: TensorLike, axes: Any = None, name: str | None = None) -> Tensor:
    """The inverse of `fftshift`."""
    return _shifted(x, axes, -1, name)


def _cosine_gradient(g: Tensor, kind: int) -> Tensor:
    return apply(DCT, g, kind={2: 3, 3: 2}.get(kind, kind))


# The orthonormal transform, whose transpose is its inverse.
DCT: Op = Op(
    "DiscreteCosineTransform",
    impl=_dct,
    infer=lambda x, *, kind: Spec(x.dims, require_dtype(_WIDE_FLOATS, x)),
    gradient=_cosine_gradient,
    batch=same_op(),
    attributes={"kind": Kind.INTS},
)


def dct(
    input: TensorLike,
    type: int = 2,
    n: Any = None,
    axis: int = -1,
    norm: str | None = None,
    name: str | None = None,
) -> Tensor:
    """The cosine transform of type 1 to 4 along an axis, first cut or padded to `n`."""
    if type not in (1, 2, 3, 4) or norm not in (None, "ortho"):
        raise ValueError(f"need a type from 1 to 4 and norm None or 'ortho', got {type}, {norm!r}")

    def transform(x: Tensor) -> Tensor:
        if norm:
            return apply(DCT, x, kind=type, name=name)
        last = length_of(x, -1) - 1
        k = creation.range(last + 1)
        ends = select(equal(k, 0) | equal(k, last if type == 1 else 0), convert(2**0.5, x.dtype), 1)
        result = apply(DCT, x / ends if type in (1, 3) else x, kind=type, name=name)
        result *= sqrt(2 * cast(last if type == 1 else last + 1, x.dtype))
        return result * ends if type in (1, 2) else result

    return along_axis(_fitted(convert(input), [n], [axis]), axis, transform)


def idct(
    input: TensorLike,
    type: int = 2,
    n: Any = None,
    axis: int = -1,
    norm: str | None = None,
    name: str | None = None,
) -> Tensor:
    """The inverse of `dct` if `norm` is "ortho"; else the inverse up to a factor."""
    return dct(input, {2: 3, 3: 2}.get(type, type), n, axis, norm, name)


def fft(input: TensorLike, name: str | None = None) -> Tensor:
    """`fftnd` along the last axis."""
    return fftnd(input, None, (-1,), name=name)


def ifft(input: TensorLike, name: str | None = None) -> Tensor:
    """`ifftnd` along the last axis."""
    return ifftnd(input, None, (-1,), name=name)


def rfft(input_tensor: TensorLike, fft_length: Any = None, name: str | None = None) -> Tensor:
    """`rfftnd` along the last axis."""
    x = convert(input_tensor)
    if fft_length is None and x.dims:  # Nothing needs preparing.
        return unary(RFFT, x, name, norm="backward")
    return rfftnd(x, fft_length, (-1,), name=name)


def irfft(input_tensor: TensorLike, fft_length: Any = None, name: str | None = None) -> Tensor:
    """`irfftnd` along the last axis."""
    return irfftnd(input_tensor, fft_length, (-1,), name=name)


def fft2d(input: TensorLike, name: str | None = None) -> Tensor:
    """`fftnd` along the last two axes."""
    return fftnd(input, None, (-2, -1), name=name)


def ifft2d(input: TensorLike, name: str | None = None) -> Tensor:
    """`ifftnd` along the last two axes."""
    return ifftnd(input, None, (-2, -1), name=name)


def rfft2d(input_tensor: TensorLike, fft_length: Any = None, name: str | None = None) -> Tensor:
    """`rfftnd` along the last two axes."""
    return rfftnd(input_tensor, fft_length, (-2, -1), name=name)


def irfft2d(input_tensor: TensorLike, fft_length: Any = None, name: str | None = None) -> Tensor:
    """`irfftnd` along the last two axes."""
    return irfftnd(input_tensor, fft_length, (-2, -1), name=name)


def fft3d(input: TensorLike, name: str | None = None) -> Tensor:
    """`fftnd` along the last three axes."""
    return fftnd(input, None, (-3, -2, -1), name=name)


def ifft3d(input: TensorLike, name: str | None = None) -> Tensor:
    """`ifftnd` along the last three axes."""
    return ifftnd(input, None, (-3, -2, -1), name=name)


def rfft3d(input_tensor: TensorLike, fft_length: Any = None, name: str | None = None) -> Tensor:
    """`rfftnd` along the last three axes."""
    return rfftnd(input_tensor, fft_length, (-3, -2, -1), name=name)


def irfft3d(input_tensor: TensorLike, fft_length: Any = None, name: str | None = None) -> Tensor:
    """`irfftnd` along the last three axes."""
    return irfftnd(input_tensor, fft_length, (-3, -2, -1), name=name)
