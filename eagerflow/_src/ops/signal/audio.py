"""WAV files of 16-bit samples."""

from __future__ import annotations

import io
import wave
from typing import Any, NamedTuple

import numpy as np

from eagerflow._src.core import dtypes, shapes
from eagerflow._src.core.convert import convert
from eagerflow._src.core.dispatch import apply, apply_multiple
from eagerflow._src.core.errors import InvalidArgumentError, ShapeError
from eagerflow._src.core.op import Kind, Op, Spec, Typed
from eagerflow._src.core.tensor import Array, Tensor, TensorLike
from eagerflow._src.ops.signal.wav import read_wav

_FULL_SCALE = 1 << 15


class DecodeWav(NamedTuple):
    """The samples, as [time, channel] from -1 to 1, and how many there are in a second."""

    audio: Tensor
    sample_rate: Tensor


def _decode(xp: Any, contents: Array, *, channels: int, samples: int) -> list[Array]:
    stored, rate = read_wav(contents.item())
    length, count = stored.shape
    chosen = np.minimum(np.arange(count if channels < 0 else channels), count - 1)
    audio = np.zeros((length if samples < 0 else samples, len(chosen)), np.float32)
    audio[:length] = stored[: len(audio), chosen] / np.float32(_FULL_SCALE)
    return [audio, np.array(rate, np.int32)]


def _infer_decode(contents: Typed, *, channels: int, samples: int) -> list[Spec]:
    shapes.merge(contents.dims, ())
    if min(channels, samples) < -1:
        raise ShapeError(f"cannot give {channels} channels of {samples} samples.")
    dims = tuple(None if size < 0 else size for size in (samples, channels))
    return [Spec(dims, dtypes.float32), Spec((), dtypes.int32)]


def _encode(xp: Any, audio: Array, rate: Array) -> bytes:
    if not 0 < audio.shape[1] < _FULL_SCALE or not 0 < 2 * int(rate) * audio.shape[1] < 2**32:
        raise InvalidArgumentError(f"cannot write {audio.shape[1]} channels at {rate} Hz.")
    scaled = np.nan_to_num(audio.astype(np.float64) * _FULL_SCALE)
    rounded = np.trunc(scaled + np.copysign(0.5, scaled)).clip(-_FULL_SCALE, _FULL_SCALE - 1)
    with wave.open(contents := io.BytesIO(), "wb") as file:
        file.setparams((audio.shape[1], 2, int(rate), len(audio), "NONE", ""))
        file.writeframes(rounded.astype(np.int16).tobytes())
    return contents.getvalue()


def _infer_encode(audio: Typed, rate: Typed) -> Spec:
    shapes.merge(audio.dims, (None, None))
    return Spec(shapes.merge(rate.dims, ()), dtypes.string)


DECODE_WAV = Op(
    "DecodeWav",
    impl=_decode,
    infer=_infer_decode,
    attributes={"channels": Kind.INTS, "samples": Kind.INTS},
)
ENCODE_WAV = Op("EncodeWav", impl=_encode, infer=_infer_encode)


def decode_wav(
    contents: TensorLike,
    desired_channels: int = -1,
    desired_samples: int = -1,
    name: str | None = None,
) -> DecodeWav:
    """A 16-bit WAV file's sound. Extra channels repeat the last, and extra samples are 0."""
    sizes: dict[str, Any] = {"channels": int(desired_channels), "samples": int(desired_samples)}
    data = convert(contents, dtypes.string)
    return DecodeWav(*apply_multiple(DECODE_WAV, data, name=name, **sizes))


def encode_wav(audio: TensorLike, sample_rate: TensorLike, name: str | None = None) -> Tensor:
    """A 16-bit WAV file of samples `[time, channel]`, which are clipped to the range -1 to 1."""
    inputs = convert(audio, dtypes.float32), convert(sample_rate, dtypes.int32)
    return apply(ENCODE_WAV, *inputs, name=name)
