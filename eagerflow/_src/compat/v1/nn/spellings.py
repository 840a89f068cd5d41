"""The functions of `nn` whose TensorFlow 1 arguments differ.

`use_cudnn_on_gpu` is a performance hint, and is ignored.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import eagerflow as v2
from eagerflow._src.compat.v1.spellings import either
from eagerflow._src.core.tensor import Tensor, TensorLike
from eagerflow._src.ops.nn import convolutions
from eagerflow._src.ops.nn.embeddings import lookup_in_shards


def dropout(
    x: TensorLike,
    keep_prob: TensorLike = None,
    noise_shape: Any = None,
    seed: int | None = None,
    name: str | None = None,
    rate: TensorLike = None,
) -> Tensor:
    """Keep each element with probability `keep_prob`, or drop it with probability `rate`."""
    if either("rate", rate, "keep_prob", keep_prob) is None:
        raise ValueError("dropout needs keep_prob or rate")
    with v2.name_scope(name or "dropout") as scope:
        rate = 1 - keep_prob if rate is None else rate
        rate = v2.ensure_shape(rate, []) if v2.is_tensor(rate) and rate.dims != () else rate
        return v2.nn.dropout(x, rate, noise_shape, seed, scope)


def softmax(
    logits: TensorLike, axis: int | None = None, name: str | None = None, dim: int | None = None
) -> Tensor:
    """Probabilities from logits, by default along the last axis."""
    return v2.nn.softmax(logits, either("axis", axis, "dim", dim), name)


def log_softmax(
    logits: TensorLike, axis: int | None = None, name: str | None = None, dim: int | None = None
) -> Tensor:
    """The logarithm of `softmax`."""
    return v2.nn.log_softmax(logits, either("axis", axis, "dim", dim), name)


def softmax_cross_entropy_with_logits_v2(
    labels: TensorLike,
    logits: TensorLike,
    axis: int | None = None,
    name: str | None = None,
    dim: int | None = None,
) -> Tensor:
    """The cross-entropy of `softmax(logits)` against the distributions `labels`."""
    axis = either("axis", axis, "dim", dim)
    return v2.nn.softmax_cross_entropy_with_logits(
        labels, logits, -1 if axis is None else axis, name
    )


def softmax_cross_entropy_with_logits(
    *,
    labels: TensorLike,
    logits: TensorLike,
    dim: int = -1,
    name: str | None = None,
    axis: int | None = None,
) -> Tensor:
    """As in TensorFlow 2, but no gradient reaches the labels.

    Arguments go by name, because early releases took the logits first.
    """
    logits = v2.convert_to_tensor(logits)
    labels = v2.stop_gradient(v2.cast(labels, logits.dtype))
    return softmax_cross_entropy_with_logits_v2(labels, logits, dim if axis is None else axis, name)


def weighted_cross_entropy_with_logits(
    labels: TensorLike = None,
    logits: TensorLike = None,
    pos_weight: TensorLike = None,
    name: str | None = None,
    targets: TensorLike = None,
) -> Tensor:
    """Sigmoid cross-entropy, with the positive term weighted."""
    labels = either("labels", labels, "targets", targets)
    return v2.nn.weighted_cross_entropy_with_logits(labels, logits, pos_weight, name)


def l2_normalize(
    x: TensorLike,
    axis: Any = None,
    epsilon: float = 1e-12,
    name: str | None = None,
    dim: Any = None,
) -> Tensor:
    """`x` scaled to unit length along an axis."""
    return v2.nn.l2_normalize(x, either("axis", axis, "dim", dim), epsilon, name)


def moments(
    x: TensorLike,
    axes: Any,
    shift: Any = None,
    name: str | None = None,
    keep_dims: bool | None = None,
    keepdims: bool | None = None,
) -> tuple[Tensor, Tensor]:
    """The mean and the variance."""
    keepdims = either("keepdims", keepdims, "keep_dims", keep_dims)
    return v2.nn.moments(x, axes, shift, bool(keepdims), name)


def in_top_k(predictions: TensorLike, targets: TensorLike, k: Any, name: str | None = None) -> Any:
    """Whether each target is among the `k` largest predictions in its row."""
    return v2.nn.in_top_k(targets, predictions, k, name)


def xw_plus_b(
    x: TensorLike, weights: TensorLike, biases: TensorLike, name: str | None = None
) -> Tensor:
    """`matmul(x, weights) + biases`."""
    with v2.name_scope(name or "xw_plus_b") as scope:
        return v2.nn.bias_add(v2.matmul(x, weights), biases, name=scope)


def relu_layer(
    x: TensorLike, weights: TensorLike, biases: TensorLike, name: str | None = None
) -> Tensor:
    """`relu(matmul(x, weights) + biases)`."""
    return v2.nn.relu(xw_plus_b(x, weights, biases), name or "relu_layer")


def conv1d(
    value: TensorLike = None,
    filters: TensorLike = None,
    stride: Any = None,
    padding: Any = None,
    use_cudnn_on_gpu: bool | None = None,
    data_format: str | None = None,
    name: str | None = None,
    input: TensorLike = None,
    dilations: Any = None,
) -> Tensor:
    """A convolution over one axis."""
    x = either("input", input, "value", value)
    layout = "NCW" if data_format in ("NCW", "NCHW") else "NWC"
    return v2.nn.conv1d(x, filters, stride, padding, layout, dilations, name)


def conv2d(
    input: TensorLike,
    filter: TensorLike = None,
    strides: Any = None,
    padding: Any = None,
    use_cudnn_on_gpu: bool = True,
    data_format: str = "NHWC",
    dilations: Any = None,
    name: str | None = None,
    filters: TensorLike = None,
) -> Tensor:
    """A convolution over two axes."""
    filters = either("filters", filters, "filter", filter)
    return v2.nn.conv2d(input, filters, strides or 1, padding, data_format, dilations, name)


def conv2d_backprop_input(
    input_sizes: Any,
    filter: TensorLike = None,
    out_backprop: TensorLike = None,
    strides: Any = None,
    padding: Any = None,
    use_cudnn_on_gpu: bool = True,
    data_format: str = "NHWC",
    dilations: Any = None,
    name: str | None = None,
    filters: TensorLike = None,
) -> Tensor:
    """The gradient of `conv2d` by its input."""
    filters = either("filters", filters, "filter", filter)
    return v2.nn.conv2d_transpose(
        out_backprop, filters, input_sizes, strides, padding, data_format, dilations, name
    )


def conv2d_backprop_filter(
    input: TensorLike,
    filter_sizes: Any,
    out_backprop: TensorLike,
    strides: Any,
    padding: Any,
    use_cudnn_on_gpu: bool = True,
    data_format: str = "NHWC",
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """The gradient of `conv2d` by its filters."""
    return convolutions.conv2d_backprop_filter(
        input, filter_sizes, out_backprop, strides, padding, data_format, dilations, name
    )


def conv3d(
    input: TensorLike,
    filter: TensorLike = None,
    strides: Any = None,
    padding: Any = None,
    data_format: str = "NDHWC",
    dilations: Any = None,
    name: str | None = None,
    filters: TensorLike = None,
) -> Tensor:
    """A convolution over three axes."""
    filters = either("filters", filters, "filter", filter)
    return v2.nn.conv3d(input, filters, strides, padding, data_format, dilations, name)


def conv2d_transpose(
    value: TensorLike = None,
    filter: TensorLike = None,
    output_shape: Any = None,
    strides: Any = None,
    padding: Any = "SAME",
    data_format: str = "NHWC",
    name: str | None = None,
    input: TensorLike = None,
    filters: TensorLike = None,
    dilations: Any = None,
) -> Tensor:
    """The transpose of `conv2d`."""
    x, filters = (
        either("input", input, "value", value),
        either("filters", filters, "filter", filter),
    )
    return v2.nn.conv2d_transpose(
        x, filters, output_shape, strides, padding, data_format, dilations, name
    )


def convolution(
    input: TensorLike,
    filter: TensorLike = None,
    padding: str = "VALID",
    strides: Any = None,
    dilation_rate: Any = None,
    name: str | None = None,
    data_format: str | None = None,
    filters: TensorLike = None,
    dilations: Any = None,
) -> Tensor:
    """A convolution over one to three axes."""
    filters = either("filters", filters, "filter", filter)
    dilations = either("dilations", dilations, "dilation_rate", dilation_rate)
    return v2.nn.convolution(input, filters, strides, padding, data_format, dilations, name)


def depthwise_conv2d(
    input: TensorLike,
    filter: TensorLike,
    strides: Any,
    padding: Any,
    rate: Any = None,
    name: str | None = None,
    data_format: str | None = None,
    dilations: Any = None,
) -> Tensor:
    """Convolve each channel with its own filters."""
    dilations = either("dilations", dilations, "rate", rate)
    return v2.nn.depthwise_conv2d(input, filter, strides, padding, data_format, dilations, name)


def separable_conv2d(
    input: TensorLike,
    depthwise_filter: TensorLike,
    pointwise_filter: TensorLike,
    strides: Any,
    padding: Any,
    rate: Any = None,
    name: str | None = None,
    data_format: str | None = None,
    dilations: Any = None,
) -> Tensor:
    """`depthwise_conv2d`, then a 1 by 1 convolution."""
    dilations = either("dilations", dilations, "rate", rate)
    return v2.nn.separable_conv2d(
        input, depthwise_filter, pointwise_filter, strides, padding, data_format, dilations, name
    )


def _pooling(function_name: str) -> Callable[..., Tensor]:
    def adapter(
        value: TensorLike = None,
        ksize: Any = None,
        strides: Any = None,
        padding: Any = None,
        data_format: str = "NHWC",
        name: str | None = None,
        input: TensorLike = None,
    ) -> Tensor:
        """Pool windows over two axes."""
        x, pooled = either("input", input, "value", value), getattr(v2.nn, function_name)
        return pooled(x, ksize, strides, padding, data_format, name)  # type: ignore[no-any-return]

    return adapter


max_pool, avg_pool = _pooling("max_pool2d"), _pooling("avg_pool2d")


def pool(
    input: TensorLike,
    window_shape: Any,
    pooling_type: str,
    padding: str,
    dilation_rate: Any = None,
    strides: Any = None,
    name: str | None = None,
    data_format: str | None = None,
    dilations: Any = None,
) -> Tensor:
    """Pool windows over one to three axes, by "MAX" or "AVG"."""
    rates = either("dilations", dilations, "dilation_rate", dilation_rate)
    return v2.nn.pool(input, window_shape, pooling_type, strides, padding, data_format, rates, name)


def _whole(weights: Any, partition_strategy: str) -> Any:
    if isinstance(weights, list | tuple) and len(weights) > 1 and partition_strategy != "div":
        raise ValueError('sampled losses read sharded weights only with partition_strategy="div"')
    return weights


def embedding_lookup(
    params: Any,
    ids: TensorLike,
    partition_strategy: str = "mod",
    name: str | None = None,
    validate_indices: bool = True,
    max_norm: Any = None,
) -> Any:
    """The rows of `params` at `ids`, which are always checked."""
    return lookup_in_shards(params, ids, partition_strategy, max_norm, name)


def nce_loss(
    weights: Any,
    biases: Any,
    labels: TensorLike,
    inputs: TensorLike,
    num_sampled: int,
    num_classes: int,
    num_true: int = 1,
    sampled_values: Any = None,
    remove_accidental_hits: bool = False,
    partition_strategy: str = "mod",
    name: str = "nce_loss",
) -> Tensor:
    """The noise-contrastive loss of each example."""
    sampling = num_sampled, num_classes, num_true, sampled_values, remove_accidental_hits
    weights = _whole(weights, partition_strategy)
    return v2.nn.nce_loss(weights, biases, labels, inputs, *sampling, name=name)


def sampled_softmax_loss(
    weights: Any,
    biases: Any,
    labels: TensorLike,
    inputs: TensorLike,
    num_sampled: int,
    num_classes: int,
    num_true: int = 1,
    sampled_values: Any = None,
    remove_accidental_hits: bool = True,
    partition_strategy: str = "mod",
    name: str = "sampled_softmax_loss",
    seed: int | None = None,
) -> Tensor:
    """The cross-entropy of each example among its label and a sample of other classes."""
    sampling = num_sampled, num_classes, num_true, sampled_values, remove_accidental_hits
    weights = _whole(weights, partition_strategy)
    return v2.nn.sampled_softmax_loss(weights, biases, labels, inputs, *sampling, seed, name)
