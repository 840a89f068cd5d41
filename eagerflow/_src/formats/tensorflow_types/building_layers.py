"""Builds convolutions, poolings, normalisations and the types that work on images."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import eagerflow as tf
from eagerflow._src.core.tensor import Tensor
from eagerflow._src.formats.tensorflow_types.building import input_gradient, with_rank
from eagerflow._src.formats.tensorflow_types.rows import Builder, known, one_of
from eagerflow._src.ops.image.corner_resizing import resizer
from eagerflow._src.ops.image.resizing import BICUBIC_STEPS, KERNELS, cubic_kernel
from eagerflow._src.ops.nn import convolutions
from eagerflow._src.ops.nn.normalisation import fused_batch_norm

_LAYOUTS = "NHWC", "NCHW", "NDHWC", "NCDHW"


def _padding(padding: str, pads: Sequence[int]) -> Any:
    return list(zip(pads[::2], pads[1::2], strict=True)) if padding == "EXPLICIT" else padding


def convolution(function: str, order: Sequence[int] = (0, 1)) -> Builder:
    """`order` gives the position of each of the function's operands among the type's inputs."""

    def build(
        *inputs: Tensor,
        strides: Any,
        padding: str,
        data_format: str,
        dilations: Sequence[int],
        explicit_paddings: Sequence[int] = (),
    ) -> Any:
        first = 2 if one_of("data_format", data_format, *_LAYOUTS).startswith("NC") else 1
        last = first + len(data_format) - 2
        if [*dilations[:first], *dilations[last:]] != [1, 1]:
            raise ValueError(f"dilations must be 1 for the batch and the channels, got {dilations}")
        window = strides, _padding(padding, explicit_paddings), data_format
        convolve = globals().get(function) or getattr(convolutions, function)
        return convolve(*[inputs[n] for n in order], *window, list(dilations[first:last]))

    return build


def conv3d_backprop_filter(x: Tensor, shape: Tensor, cotangent: Tensor, *window: Any) -> Tensor:
    filters = tf.zeros(shape, x.dtype)
    return input_gradient(lambda w: tf.nn.conv3d(x, w, *window), filters, cotangent)


def pooling(function: str) -> Builder:
    def build(
        x: Tensor,
        *,
        ksize: Any,
        strides: Any,
        padding: str,
        data_format: str,
        explicit_paddings: Sequence[int] = (),
    ) -> Any:
        layout = one_of("data_format", data_format, *_LAYOUTS)
        pool = getattr(tf.nn, function)
        return pool(x, ksize, strides, _padding(padding, explicit_paddings), layout)

    return build


def pooling_gradient(function: str) -> Builder:
    """The first input is the pooling's, or for an average only its shape."""

    def build(x: Tensor, *rest: Tensor, **attrs: Any) -> Tensor:
        x = tf.zeros(x, rest[-1].dtype) if len(rest) == 1 else x
        return input_gradient(lambda x: pooling(function)(x, **attrs), x, rest[-1])

    return build


def max_pool_by_inputs(x: Tensor, ksize: Tensor, strides: Tensor, **attrs: Any) -> Any:
    window = {"ksize": known(ksize, "ksize"), "strides": known(strides, "strides")}
    return pooling("max_pool2d")(x, **window, **attrs)


def batch_norm(
    *inputs: Any, epsilon: float, data_format: str, is_training: bool, exponential_avg_factor: float
) -> Any:
    """Its further outputs are for its gradient, which needs the statistics only in inference."""
    options = epsilon, data_format, is_training, None, exponential_avg_factor
    x, scale, offset, mean, variance = inputs
    y, mean, variance = fused_batch_norm(x, scale, offset, mean, variance, *options)
    return y, mean, variance, mean, variance, tf.zeros([0], scale.dtype)


def batch_norm_gradient(
    cotangent: Tensor, *inputs: Tensor, epsilon: float, data_format: str, is_training: bool
) -> list[Tensor]:
    x, scale, mean, variance = inputs[:4]
    sources = tf.identity(x), tf.identity(scale), tf.zeros_like(scale)
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(sources)
        y, _, _ = fused_batch_norm(*sources, mean, variance, epsilon, data_format, is_training)
    return [*tape.gradient(y, sources, cotangent), *[tf.zeros([0], scale.dtype)] * 2]


def bias_gradient(cotangent: Tensor, *, data_format: str) -> Tensor:
    rank = tf.rank(cotangent)
    others = tf.concat([[0], tf.range(2, rank)], 0) if data_format == "NCHW" else tf.range(rank - 1)
    return tf.reduce_sum(cotangent, others)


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
        images: Any, size: Tensor, *, align_corners: bool, half_pixel_centers: bool = False
    ) -> Any:
        if method == "bicubic" and not half_pixel_centers:
            return _first_bicubic(with_rank(images, 4), size, align_corners)
        return resizer(method)(with_rank(images, 4), size, align_corners, None, half_pixel_centers)

    return build


def _first_bicubic(images: Tensor, size: Tensor, align_corners: bool) -> Tensor:
    """TensorFlow 1's has a steeper kernel, repeats the edges, and lines up the first pixels."""
    x = tf.cast(images, tf.float32)
    for axis in (1, 2):
        old, new = tf.shape(x)[axis], size[axis - 1]
        spans = (old - 1, tf.maximum(new - 1, 1)) if align_corners else (old, new)
        scale = tf.cast(spans[0], tf.float32) / tf.cast(spans[1], tf.float32)
        at = tf.cast(tf.range(new), tf.float32) * scale
        steps = tf.range(-1.0, 3.0)[:, None]
        gaps = abs(tf.math.rint(at % 1 * BICUBIC_STEPS) / BICUBIC_STEPS - steps)
        weights = cubic_kernel(0, 0.75)(KernelMath, gaps) / 6
        pixels = tf.clip_by_value(tf.cast(tf.floor(at) + steps, tf.int32), 0, old - 1)
        spread = weights[..., *[None] * (3 - axis)]
        x = tf.reduce_sum(tf.gather(x, pixels, axis=axis) * spread, axis)
    return x


def scale_and_translate(
    images: Tensor, size: Tensor, scale: Tensor, shift: Tensor, *, kernel_type: str, antialias: bool
) -> Tensor:
    """Each axis is multiplied by a matrix of the kernel's weights."""
    methods = {"triangle": "bilinear", "keyscubic": "bicubic"}
    radius, kernel = KERNELS[one_of("kernel_type", methods.get(kernel_type, kernel_type), *KERNELS)]
    x = tf.cast(with_rank(images, 4), tf.float32)
    for axis, equation in enumerate(["bhwc,nh->bnwc", "bhwc,nw->bhnc"]):
        old, new = (tf.cast(tf.range(n), tf.float32) for n in (tf.shape(x)[axis + 1], size[axis]))
        centres = (new[:, None] + 0.5 - shift[axis]) / scale[axis]
        distances = abs(old + 0.5 - centres) * (tf.minimum(scale[axis], 1) if antialias else 1)
        is_inside = (centres >= 0) & (centres <= tf.cast(tf.size(old), tf.float32))
        weights = tf.where((distances < radius) & is_inside, kernel(KernelMath, distances), 0)
        shares = tf.math.divide_no_nan(weights, tf.reduce_sum(weights, 1, keepdims=True))
        x = tf.einsum(equation, x, shares)
    return x


class KernelMath:
    """What the resizing kernels use of NumPy, for tensors."""

    @staticmethod
    def where(*operands: Any) -> Tensor:
        return tf.where(*operands)

    @staticmethod
    def exp(x: Tensor) -> Tensor:
        return tf.exp(x)

    @staticmethod
    def sinc(x: Tensor) -> Tensor:
        return tf.where(tf.equal(x, 0), 1, tf.math.divide_no_nan(tf.sin(x * math.pi), x * math.pi))


def _inside(at: Tensor, length: Tensor, fill_mode: str) -> Any:
    """Coordinates beyond an image's edges, moved as the mode says."""
    if one_of("fill_mode", fill_mode, "CONSTANT", "NEAREST", "REFLECT", "WRAP") == "CONSTANT":
        return at
    if fill_mode == "REFLECT":
        turned = tf.where(at < 0, -at - 1, at) % (2 * length)
        folded = tf.where(turned >= length, 2 * length - turned - 1, turned)
        at = tf.where((at < 0) & (at > -1), 0, folded)
    elif fill_mode == "WRAP":
        turns = tf.floor(abs(at) / tf.maximum(length - 1, 1))
        at = tf.where(
            at < 0,
            at + length * (turns + 1),
            at - length * turns * tf.cast(at > length - 1, at.dtype),
        )
    return tf.clip_by_value(at, 0, length - 1)


def projected(
    images: Tensor, maps: Tensor, size: Tensor, fill: Any = 0, *, interpolation: str, fill_mode: str
) -> Tensor:
    """Each row of `maps` says where in the image a pixel of the result comes from."""
    images, a = with_rank(images, 4), tf.unstack(maps[:, :, None, None], 8, 1)
    y, x = tf.cast(tf.range(size[0]), tf.float32)[:, None], tf.cast(tf.range(size[1]), tf.float32)
    depth = a[6] * x + a[7] * y + 1 + tf.zeros([tf.shape(images)[0], 1, 1])
    height, width = tf.unstack(tf.cast(tf.shape(images)[1:3], tf.float32), 2)
    rows = _inside(tf.math.divide_no_nan(a[3] * x + a[4] * y + a[5], depth), height, fill_mode)
    columns = _inside(tf.math.divide_no_nan(a[0] * x + a[1] * y + a[2], depth), width, fill_mode)

    def pixels(row: Tensor, column: Tensor) -> Tensor:
        is_inside = (row >= 0) & (row < height) & (column >= 0) & (column < width)
        is_inside = (is_inside & tf.not_equal(depth, 0))[..., None]
        places = tf.cast(tf.where(is_inside, tf.stack([row, column], -1), 0), tf.int32)
        return tf.where(is_inside, tf.cast(tf.gather_nd(images, places, 1), tf.float32), fill)

    def between(at: Tensor, read: Builder) -> Any:
        if one_of("interpolation", interpolation, "NEAREST", "BILINEAR") == "NEAREST":
            return read(tf.sign(at) * tf.floor(abs(at) + 0.5))
        share = (at - tf.floor(at))[..., None]
        return read(tf.floor(at)) * (1 - share) + read(tf.floor(at) + 1) * share

    found = between(rows, lambda row: between(columns, lambda column: pixels(row, column)))
    return tf.cast(found, images.dtype)


def suppression(
    boxes: Tensor, scores: Tensor, most: Tensor, *limits: Any, pad_to_max_output_size: bool = False
) -> list[Tensor]:
    """Versions 2 to 5 take more and more `limits`. The last also gives the scores."""
    chosen = tf.image.non_max_suppression_with_scores(boxes, scores, most, *limits)
    count = tf.size(chosen[0])
    parts = [tf.pad(x, [[0, most - count]]) if pad_to_max_output_size else x for x in chosen]
    return [*parts[: 1 + (len(limits) == 3)], count]


def beam_search(
    scores: Tensor, lengths: Tensor, *, beam_width: int, top_paths: int, merge_repeated: bool
) -> list[Tensor]:
    one_of("merge_repeated", merge_repeated, False)
    paths, totals = tf.nn.ctc_beam_search_decoder(scores, lengths, beam_width, top_paths)
    return [*[path.components()[n] for n in range(3) for path in paths], totals]


def greedy_search(scores: Any, lengths: Any, *, merge_repeated: bool, blank_index: int) -> Any:
    (path,), totals = tf.nn.ctc_greedy_decoder(scores, lengths, merge_repeated, blank_index)
    return [*path.components(), totals]
