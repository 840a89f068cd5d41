"""Segments, special functions and Fourier transforms. A complex value is a pair of tensors."""

from __future__ import annotations

from typing import Any

import eagerflow as tf
from keras_eagerflow.src.tensors import cast, convert_to_tensor, inexact, on_floats, promoted, shape

rsqrt = on_floats(tf.math.rsqrt)
erf = on_floats(tf.math.erf)
erfc = on_floats(tf.math.erfc)
erfinv = on_floats(tf.math.erfinv)
gammainc = on_floats(tf.math.igamma)
lgamma = on_floats(tf.math.lgamma)
logdet = on_floats(lambda x: tf.linalg.slogdet(x)[1])


def _by_segment(op: Any) -> Any:
    def reduced(data: Any, segment_ids: Any, num_segments: Any = None, sorted: bool = False) -> Any:
        ids = cast(segment_ids, "int32")
        count = tf.reduce_max(ids) + 1 if num_segments is None else num_segments
        return op(convert_to_tensor(data), tf.where(ids < count, ids, -1), count)

    return reduced


segment_sum = _by_segment(tf.math.unsorted_segment_sum)
segment_max = _by_segment(tf.math.unsorted_segment_max)
segment_min = _by_segment(tf.math.unsorted_segment_min)
segment_prod = _by_segment(tf.math.unsorted_segment_prod)


def top_k(x: Any, k: Any, sorted: bool = True, is_stable: bool = True) -> Any:
    """The result is always sorted and stable."""
    return tuple(tf.math.top_k(convert_to_tensor(x), k))


def in_top_k(targets: Any, predictions: Any, k: Any) -> Any:
    predictions, targets = inexact(predictions), cast(targets, "int32")
    chosen = tf.gather(predictions, targets[..., None], batch_dims=targets.ndim)
    is_near_top = tf.reduce_sum(cast(predictions > chosen, "int32"), -1) < k
    return is_near_top & ~tf.math.is_nan(chosen[..., 0])


def logsumexp(x: Any, axis: Any = None, keepdims: bool = False) -> Any:
    return tf.reduce_logsumexp(inexact(x), axis, keepdims)


def cdist(x: Any, y: Any) -> Any:
    x, y = map(inexact, promoted(x, y))
    if x.ndim < 2 or y.ndim < 2:
        raise ValueError("`cdist` inputs must have rank >= 2")
    if x.dims[-1] != y.dims[-1]:
        raise ValueError("Last dimension of inputs to `cdist` must match")
    return tf.norm(x[..., :, None, :] - y[..., None, :, :], axis=-1)


def extract_sequences(x: Any, sequence_length: int, sequence_stride: int) -> Any:
    return tf.signal.frame(convert_to_tensor(x), sequence_length, sequence_stride)


def _joined(pair: Any) -> Any:
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise ValueError("Input `x` should be a tuple of two tensors - real and imaginary.")
    real, imaginary = map(convert_to_tensor, pair)
    if real.dims != imaginary.dims:
        raise ValueError("Both the real and imaginary parts should have the same shape.")
    if not real.dtype.is_floating or not imaginary.dtype.is_floating:
        raise ValueError("At least one tensor in input `x` is not of type float.")
    return tf.complex(real, imaginary)


def _parts(z: Any) -> tuple[Any, Any]:
    return tf.math.real(z), tf.math.imag(z)


def fft(x: Any) -> Any:
    return _parts(tf.signal.fft(_joined(x)))


def fft2(x: Any) -> Any:
    return _parts(tf.signal.fft2d(_joined(x)))


def ifft2(x: Any) -> Any:
    return _parts(tf.signal.ifft2d(_joined(x)))


def rfft(x: Any, fft_length: int | None = None) -> Any:
    return _parts(tf.signal.rfft(inexact(x), None if fft_length is None else [fft_length]))


def irfft(x: Any, fft_length: int | None = None) -> Any:
    return tf.signal.irfft(_joined(x), None if fft_length is None else [fft_length])


def _window(window: Any, length: int, fft_length: int, dtype: Any) -> Any:
    """The weights of a frame, centred in `fft_length`."""
    if fft_length < length:
        raise ValueError("`fft_length` must equal or larger than `sequence_length`.")
    if isinstance(window, str):
        if window not in ("hann", "hamming"):
            raise ValueError(f'A string for `window` must be "hann" or "hamming", not "{window}".')
        window = getattr(tf.signal, f"{window}_window")(length, dtype=dtype)
    weights = tf.ones([fft_length], dtype) if window is None else cast(window, dtype)
    if window is None:
        return weights
    if weights.dims != (length,):
        raise ValueError(f"The shape of `window` must be [sequence_length], not {weights.shape}.")
    before = (fft_length - length) // 2
    return tf.pad(weights, [[before, fft_length - length - before]])


def stft(
    x: Any,
    sequence_length: int,
    sequence_stride: int,
    fft_length: int,
    window: Any = "hann",
    center: bool = True,
) -> Any:
    x = convert_to_tensor(x)
    if x.dtype not in (tf.float32, tf.float64):
        raise TypeError(f"Invalid input type. Expected `float32` or `float64`, not {x.dtype.name}.")
    weights = _window(window, sequence_length, fft_length, x.dtype)
    if center:
        x = tf.pad(x, [[0, 0]] * (x.ndim - 1) + [[fft_length // 2] * 2], "REFLECT")
    return rfft(extract_sequences(x, fft_length, sequence_stride) * weights)


def istft(
    x: Any,
    sequence_length: int,
    sequence_stride: int,
    fft_length: int,
    length: int | None = None,
    window: Any = "hann",
    center: bool = True,
) -> Any:
    frames = irfft(x, fft_length)
    weights = _window(window, sequence_length, fft_length, frames.dtype)
    signal = tf.signal.overlap_and_add(frames * weights, sequence_stride)
    if window is not None:
        energy = tf.broadcast_to(weights * weights, shape(frames)[-2:])
        signal = tf.math.divide_no_nan(signal, tf.signal.overlap_and_add(energy, sequence_stride))
    start = fft_length // 2 if center else 0
    return signal[..., start : (-start or None) if length is None else start + length]
