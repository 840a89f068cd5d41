"""Windows, frames, and the spectra of signals over time."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from eagerflow._src.core import dtypes
from eagerflow._src.core.convert import convert
from eagerflow._src.core.dtypes import as_dtype
from eagerflow._src.core.errors import DTypeError, locate
from eagerflow._src.core.op import Rule
from eagerflow._src.core.tensor import Tensor, TensorLike
from eagerflow._src.ops.arrays import creation
from eagerflow._src.ops.arrays.conversion import cast, identity, is_tensor
from eagerflow._src.ops.arrays.creation import zeros_like
from eagerflow._src.ops.arrays.gathering import gather, scatter
from eagerflow._src.ops.arrays.joining import concat, split
from eagerflow._src.ops.arrays.repeating import length_of
from eagerflow._src.ops.arrays.shaping import ensure_shape
from eagerflow._src.ops.linalg.diagonals import require_matrices
from eagerflow._src.ops.math.arithmetic import (
    divide,
    maximum,
    minimum,
    multiply,
    rsqrt,
    sqrt,
    square,
)
from eagerflow._src.ops.math.exponentials import exp, log1p
from eagerflow._src.ops.math.logic import select
from eagerflow._src.ops.math.reductions import reduce_min, reduce_sum
from eagerflow._src.ops.math.scans import cumsum
from eagerflow._src.ops.math.segments import unsorted_segment_sum
from eagerflow._src.ops.math.special import bessel_i0e
from eagerflow._src.ops.math.trigonometry import cos, sin
from eagerflow._src.ops.signal.fourier import dct, irfft, resized, rfft


def _window(length: Any, periodic: bool, dtype: Any, name: str | None, profile: Rule) -> Tensor:
    """`profile` of positions from 0 to 1. As in TensorFlow, odd lengths are never periodic."""
    if not as_dtype(dtype).is_floating:
        raise locate(DTypeError(f"a window must have a float dtype, got {as_dtype(dtype).name}."))
    count = cast(ensure_shape(length, ()), dtypes.int32)
    span = count - 1 + (1 - count % 2) * int(periodic)
    positions = cast(creation.range(count), dtypes.float64) / cast(maximum(span, 1), dtypes.float64)
    return cast(select(count > 1, profile(positions), 1), dtype, name)


def hann_window(
    window_length: Any, periodic: bool = True, dtype: Any = dtypes.float32, name: str | None = None
) -> Tensor:
    """A raised cosine that starts at 0."""
    return _window(window_length, periodic, dtype, name, lambda t: 0.5 - 0.5 * cos(math.tau * t))


def hamming_window(
    window_length: Any, periodic: bool = True, dtype: Any = dtypes.float32, name: str | None = None
) -> Tensor:
    """A raised cosine that starts at 0.08."""
    return _window(window_length, periodic, dtype, name, lambda t: 0.54 - 0.46 * cos(math.tau * t))


def kaiser_window(
    window_length: Any,
    beta: TensorLike = 12.0,
    dtype: Any = dtypes.float32,
    name: str | None = None,
) -> Tensor:
    """A window that is the narrower the larger `beta` is."""
    peak = cast(beta, dtypes.float64)

    def profile(t: Tensor) -> Tensor:
        height = peak * 2 * sqrt(t * (1 - t))
        return exp(height - peak) * bessel_i0e(height) / bessel_i0e(peak)

    return _window(window_length, False, dtype, name, profile)


def kaiser_bessel_derived_window(
    window_length: Any,
    beta: TensorLike = 12.0,
    dtype: Any = dtypes.float32,
    name: str | None = None,
) -> Tensor:
    """A window whose squares add up to 1 when it overlaps itself by half."""
    sums = cumsum(kaiser_window(window_length // 2 + 1, beta, dtypes.float64))
    half = sqrt(sums[:-1] / sums[-1])
    return cast(concat([half, half[::-1]], 0), dtype, name)


def vorbis_window(
    window_length: Any, dtype: Any = dtypes.float32, name: str | None = None
) -> Tensor:
    """A smooth window whose squares add up to 1 when it overlaps itself by half."""
    count = cast(window_length, dtypes.float64)
    positions = (cast(creation.range(window_length), dtypes.float64) + 0.5) / count
    return cast(sin(math.pi / 2 * square(sin(math.pi * positions))), dtype, name)


def _frame_indices(count: Any, length: Any, step: Any) -> Tensor:
    starts, offsets = [creation.range(cast(n, dtypes.int32)) for n in (count, length)]
    return starts[:, None] * cast(step, dtypes.int32) + offsets


def frame(
    signal: TensorLike,
    frame_length: Any,
    frame_step: Any,
    pad_end: bool = False,
    pad_value: TensorLike = 0,
    axis: int = -1,
    name: str | None = None,
) -> Tensor:
    """Stretches of `frame_length` every `frame_step` along an axis, which becomes two axes."""
    x = convert(signal)
    total, length, step = [
        cast(n, dtypes.int32) for n in (length_of(x, axis), frame_length, frame_step)
    ]
    if not pad_end:
        count = maximum((total - length) // step + 1, 0)
        return gather(x, _frame_indices(count, length, step), axis=axis, name=name)
    padding = resized(zeros_like(x), 1, axis) + convert(pad_value, x.dtype)
    places = minimum(_frame_indices(-(-total // step), length, step), total)
    return gather(concat([x, padding], axis), places, axis=axis, name=name)


def overlap_and_add(signal: TensorLike, frame_step: Any, name: str | None = None) -> Tensor:
    """The sum of the frames in the last two axes, each `frame_step` later than the one before."""
    x = convert(signal)
    require_matrices(x.dims)
    count, length = length_of(x, -2), length_of(x, -1)
    total = maximum((count - 1) * cast(frame_step, dtypes.int32) + length, 0)
    silence = resized(reduce_sum(x[..., :0, :], -2), total)
    return identity(scatter(silence, _frame_indices(count, length, frame_step), x, "add", -1), name)


def _fft_length(fft_length: Any, frame_length: Any) -> Any:
    """By default, the least power of two that holds a frame."""
    if fft_length is not None:
        return fft_length
    powers = convert([2**n for n in range(31)])
    return reduce_min(select(powers >= cast(frame_length, dtypes.int32), powers, powers[-1]))


def _windowed(frames: Tensor, window_fn: Any, length: Any) -> Tensor:
    return frames if window_fn is None else frames * window_fn(length, dtype=frames.dtype)


def stft(
    signals: TensorLike,
    frame_length: Any,
    frame_step: Any,
    fft_length: Any = None,
    window_fn: Any = hann_window,
    pad_end: bool = False,
    name: str | None = None,
) -> Tensor:
    """The short-time Fourier transform: `rfft` of each windowed frame."""
    frames = _windowed(frame(signals, frame_length, frame_step, pad_end), window_fn, frame_length)
    return rfft(frames, [_fft_length(fft_length, frame_length)], name)


def inverse_stft(
    stfts: TensorLike,
    frame_length: Any,
    frame_step: Any,
    fft_length: Any = None,
    window_fn: Any = hann_window,
    name: str | None = None,
) -> Tensor:
    """The inverse of `stft`, if `window_fn` comes from `inverse_stft_window_fn`."""
    frames = resized(irfft(stfts, [_fft_length(fft_length, frame_length)]), frame_length)
    return overlap_and_add(_windowed(frames, window_fn, frame_length), frame_step, name)


def inverse_stft_window_fn(
    frame_step: Any, forward_window_fn: Any = hann_window, name: str | None = None
) -> Callable[..., Tensor]:
    """The window with which `inverse_stft` undoes an `stft` that used `forward_window_fn`."""

    def window(frame_length: Any, dtype: Any) -> Tensor:
        forward = forward_window_fn(frame_length, dtype=dtype)
        phases = creation.range(frame_length) % frame_step
        return divide(
            forward, gather(unsorted_segment_sum(square(forward), phases, frame_step), phases), name
        )

    return window


def _lapped(frames: Tensor, window_fn: Any, length: Any) -> Tensor:
    return frames * 0.5**0.5 if window_fn is None else _windowed(frames, window_fn, length)


def mdct(
    signals: TensorLike,
    frame_length: Any,
    window_fn: Any = vorbis_window,
    pad_end: bool = False,
    norm: str | None = None,
    name: str | None = None,
) -> Tensor:
    """The modified cosine transform, of windowed frames that overlap by half."""
    if not is_tensor(frame_length) and frame_length % 4:
        raise ValueError(f"the frame length must be a multiple of 4, got {frame_length}")
    frames = frame(signals, frame_length, frame_length // 2, pad_end)
    a, b, c, d = split(_lapped(frames, window_fn, frame_length), 4, -1)
    return dct(concat([-c[..., ::-1] - d, a - b[..., ::-1]], -1), 4, norm=norm, name=name)


def inverse_mdct(
    mdcts: TensorLike,
    window_fn: Any = vorbis_window,
    norm: str | None = None,
    name: str | None = None,
) -> Tensor:
    """The inverse of `mdct`, but for the first and the last half of a frame."""
    x = convert(mdcts)
    half = length_of(x, -1)
    folded = dct(x, 4, norm=norm)
    first, second = split(folded if norm else folded / cast(2 * half, x.dtype), 2, -1)
    frames = concat([second, -second[..., ::-1], -first[..., ::-1], -first], -1)
    return overlap_and_add(_lapped(frames, window_fn, 2 * half), half, name)


def linear_to_mel_weight_matrix(
    num_mel_bins: Any = 20,
    num_spectrogram_bins: Any = 129,
    sample_rate: TensorLike = 8000,
    lower_edge_hertz: float = 125.0,
    upper_edge_hertz: float = 3800.0,
    dtype: Any = dtypes.float32,
    name: str | None = None,
) -> Tensor:
    """The matrix that takes a spectrum to triangular bands, evenly spaced on HTK's mel scale."""
    highest = math.inf if is_tensor(sample_rate) else sample_rate / 2
    if num_mel_bins <= 0 or not 0 <= lower_edge_hertz < upper_edge_hertz <= highest:
        raise ValueError("need some mel bins, and 0 <= lower edge < upper edge <= sample_rate / 2")
    bins, bands = [
        cast(creation.range(n), dtypes.float64) for n in (num_spectrogram_bins, num_mel_bins)
    ]
    hertz = bins / bins[-1] * cast(sample_rate, dtypes.float64) / 2
    low, high = math.log1p(lower_edge_hertz / 700), math.log1p(upper_edge_hertz / 700)
    places = (log1p(hertz / 700) - low) / (high - low) * (bands[-1] + 2)
    return cast(maximum(1 - abs(places[:, None] - (bands + 1)), 0), dtype, name)


def mfccs_from_log_mel_spectrograms(
    log_mel_spectrograms: TensorLike, name: str | None = None
) -> Tensor:
    """Mel-frequency cepstral coefficients, scaled as in HTK."""
    x = convert(log_mel_spectrograms)
    return multiply(dct(x), rsqrt(2 * cast(length_of(x, -1), x.dtype)), name)
