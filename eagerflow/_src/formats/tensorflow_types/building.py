"""Builds the types that are more than one public function. Keywords are their attributes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import ml_dtypes

import eagerflow as tf
from eagerflow._src.core.tensor import Tensor
from eagerflow._src.core.variable import ASSIGN
from eagerflow._src.formats.tensorflow_types.rows import Importing
from eagerflow._src.ops.image.corner_resizing import resizer
from eagerflow._src.ops.nn.normalisation import fused_batch_norm

Builder = Callable[..., Any]


def _one_of(name: str, value: Any, *supported: Any) -> Any:
    if value not in supported:
        raise ValueError(f"{name}={value!r} is not supported, only {list(supported)}")
    return value


def _window(strides: Any, padding: str, pads: Sequence[int], data_format: str) -> tuple[Any, ...]:
    pairs = list(zip(pads[::2], pads[1::2], strict=True))
    layout = _one_of("data_format", data_format, "NHWC", "NCHW")
    return strides, pairs if padding == "EXPLICIT" else padding, layout


def convolution(convolve: Builder) -> Builder:
    def build(
        *inputs: Tensor,
        strides: Any,
        padding: str,
        explicit_paddings: Sequence[int] = (),
        data_format: str = "NHWC",
        dilations: Sequence[int] = (1, 1, 1, 1),
    ) -> Any:
        first = 2 if data_format == "NCHW" else 1
        if [*dilations[:first], *dilations[first + 2 :]] != [1, 1]:
            raise ValueError(f"dilations must be 1 for the batch and the channels, got {dilations}")
        window = _window(strides, padding, explicit_paddings, data_format)
        return convolve(*inputs, *window, list(dilations[first : first + 2]))

    return build


def pooling(pool: Builder) -> Builder:
    return lambda x, *, ksize, strides, padding, explicit_paddings=(), data_format="NHWC": pool(
        x, ksize, *_window(strides, padding, explicit_paddings, data_format)
    )


def batch_matmul(x: Tensor, y: Tensor, *, adj_x: bool = False, adj_y: bool = False) -> Tensor:
    return tf.matmul(x, y, adjoint_a=adj_x, adjoint_b=adj_y)


def batch_norm(
    *inputs: Any,
    epsilon: float = 1e-4,
    data_format: str = "NHWC",
    is_training: bool = True,
    exponential_avg_factor: float = 1.0,
) -> Any:
    x, scale, offset, mean, variance = inputs
    options = epsilon, data_format, is_training, None, exponential_avg_factor
    return fused_batch_norm(x, scale, offset, mean, variance, *options)


def cast(x: Tensor, *, DstT: Any, Truncate: bool = False) -> Tensor:
    """`Truncate` drops the bits that a narrower float lacks, where a plain cast rounds them."""
    dtype = DstT
    if Truncate and all(t.is_floating or t.is_complex for t in (x.dtype, dtype)):
        finfo: Any = ml_dtypes.finfo
        dropped = finfo(x.dtype.numpy).nmant - finfo(dtype.numpy).nmant
        if dropped > 0 and x.dtype.is_complex:
            x = tf.complex(_cut(tf.math.real(x), dropped), _cut(tf.math.imag(x), dropped))
        elif dropped > 0 and dtype.size != x.dtype.size:
            x = _cut(x, dropped)
    return tf.cast(x, dtype)


def _cut(x: Tensor, bits: int) -> Tensor:
    """Without its lowest bits, but with the gradient of `x`."""
    whole = tf.bitcast(x, f"int{8 * x.dtype.size}")
    excess = x - tf.bitcast(tf.bitwise.bitwise_and(whole, -1 << bits), x.dtype)
    return x - tf.stop_gradient(tf.where(tf.math.is_finite(x), excess, tf.zeros_like(x)))


def comparison(compare: Callable[..., Tensor], if_incompatible: bool) -> Builder:
    def build(x: Tensor, y: Tensor, *, incompatible_shape_error: bool = True) -> Tensor:
        pairs = zip(reversed(x.dims or ()), reversed(y.dims or ()), strict=False)
        is_answered = not incompatible_shape_error and any(len({*p} - {None, 1}) > 1 for p in pairs)
        return tf.constant(if_incompatible) if is_answered else compare(x, y)

    return build


def gather_nd(x: Tensor, indices: Tensor, *, bad_indices_policy: str = "") -> Tensor:
    _one_of("bad_indices_policy", bad_indices_policy, "", "DEFAULT", "ERROR")
    return tf.gather_nd(x, indices)


def draw(function: Callable[..., Tensor]) -> Builder:
    return lambda shape, *, dtype, seed=0, seed2=0: function(
        shape, dtype=dtype, seed=hash((seed, seed2)) if seed or seed2 else None
    )


def cross_entropy(logits: Tensor, labels: Tensor) -> list[Tensor]:
    """The losses, and their gradient for the logits."""
    if labels.dtype.is_integer:
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits)
        labels = tf.one_hot(labels, tf.shape(logits)[-1], dtype=logits.dtype)
    else:
        losses = tf.nn.softmax_cross_entropy_with_logits(labels, logits)
    return [losses, tf.nn.softmax(logits) - labels]


def resize(method: str) -> Builder:
    def build(
        images: Any, size: Tensor, *, align_corners: bool = False, half_pixel_centers: bool = False
    ) -> Any:
        images = tf.ensure_shape(images, [None] * 4) if images.ndim is None else images
        return resizer(method)(images, size, align_corners, None, half_pixel_centers)

    return build


def variable(knows_scalars: bool) -> Builder:
    """The first form could not tell a scalar from an unknown shape."""

    def build(
        graph: Importing,
        *,
        dtype: Any,
        shape: Any = None,
        container: str = "",
        shared_name: str = "",
        restarts: Any = None,
    ) -> Any:
        is_known = knows_scalars or shape is None or shape.rank
        return graph.variable(
            dtype, shape if is_known else None, (container, shared_name), restarts
        )

    return build


def assign(graph: Importing, target: Tensor, value: Tensor, *, validate_shape: bool = True) -> Any:
    return graph.assign(ASSIGN, target, value, not validate_shape and value.dims != target.dims)


def assign_resource(
    graph: Importing, target: Tensor, value: Tensor, *, validate_shape: bool = False
) -> Any:
    """These are not validated by default, yet TensorFlow goes on trusting their shapes."""
    may_reshape = not validate_shape and not value.shape.is_compatible_with(target.dims)
    return graph.assign(ASSIGN, target, value, may_reshape)
