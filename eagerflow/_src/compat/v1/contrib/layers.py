"""`contrib.layers`: the layers of `layers` with other defaults, and "weights" and "biases"."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import eagerflow as v2
from eagerflow._src.compat.v1 import initializers
from eagerflow._src.compat.v1.contrib.arg_scopes import add_arg_scope, collect_named_outputs
from eagerflow._src.compat.v1.graphs import (
    GraphKeys,
    add_to_collection,
    add_to_collections,
    control_dependencies,
    get_collection,
    get_collection_ref,
)
from eagerflow._src.compat.v1.scopes import get_variable, get_variable_scope, variable_scope
from eagerflow._src.core.tensor import Tensor, TensorLike
from eagerflow.compat.v1 import layers

Regularizer = Callable[[Any], Tensor | None]
_FORMATS = {None: "channels_last", "NHWC": "channels_last", "NCHW": "channels_first"}


def xavier_initializer(
    uniform: bool = True, seed: int | None = None, dtype: Any = v2.float32
) -> Any:
    """Draws with variance 2 / (inputs + outputs)."""
    return variance_scaling_initializer(1.0, "FAN_AVG", uniform, seed, dtype)


def variance_scaling_initializer(
    factor: float = 2.0,
    mode: str = "FAN_IN",
    uniform: bool = False,
    seed: int | None = None,
    dtype: Any = v2.float32,
) -> Any:
    """Draws with variance `factor` divided by the number of inputs, of outputs, or their mean."""
    distribution = "uniform" if uniform else "truncated_normal"
    return initializers.variance_scaling(factor, mode.lower(), distribution, seed, dtype)


def _regularizer(penalty: Callable[[Any], Tensor], doc: str) -> Callable[..., Regularizer]:
    def make(scale: Any, scope: str | None = None) -> Regularizer:
        if v2.is_tensor(scale) or scale > 0:
            return lambda x: v2.multiply(penalty(x), v2.cast(scale, x.dtype), scope)
        if scale < 0:
            raise ValueError(f"a regularizer's scale cannot be negative, got {scale}")
        return lambda x: None

    make.__doc__ = doc
    return make


l1_regularizer = _regularizer(lambda x: v2.reduce_sum(abs(x)), "`scale` times the absolute sum.")
l2_regularizer = _regularizer(v2.nn.l2_loss, "`scale` times half the sum of squares.")


def _total(penalties: Sequence[Tensor | None]) -> Tensor:
    return v2.add_n([x for x in penalties if x is not None] or [v2.constant(0.0)])


def l1_l2_regularizer(
    scale_l1: Any = 1.0, scale_l2: Any = 1.0, scope: str | None = None
) -> Regularizer:
    """The sum of the two penalties."""
    parts = l1_regularizer(scale_l1, scope), l2_regularizer(scale_l2, scope)
    return lambda x: _total([part(x) for part in parts])


def apply_regularization(regularizer: Regularizer, weights_list: Any = None) -> Tensor:
    """The summed penalty of the weights, also added to the regularization losses."""
    if not (weights := weights_list or get_collection(GraphKeys.WEIGHTS)):
        raise ValueError("there are no weights to regularize")
    add_to_collection(
        GraphKeys.REGULARIZATION_LOSSES, total := _total(list(map(regularizer, weights)))
    )
    return total


def _note_variables(layer: Any, scope: Any, collections: Any) -> None:
    for variable in () if scope.reuse is True else layer.variables:
        for name in [GraphKeys.MODEL_VARIABLES, *(collections or ())]:
            if not any(member is variable for member in get_collection_ref(name)):
                add_to_collection(name, variable)


def _affine(
    make: Callable[..., Any],
    default_name: str,
    inputs: TensorLike,
    activation_fn: Any = v2.nn.relu,
    normalizer_fn: Any = None,
    normalizer_params: dict[str, Any] | None = None,
    weights_initializer: Any = initializers.glorot_uniform,
    weights_regularizer: Any = None,
    biases_initializer: Any = initializers.zeros,
    biases_regularizer: Any = None,
    reuse: Any = None,
    variables_collections: Sequence[str] | None = None,
    outputs_collections: Any = None,
    trainable: bool = True,
    scope: Any = None,
) -> Any:
    with variable_scope(scope, default_name, reuse=reuse) as opened:
        layer = make(
            use_bias=normalizer_fn is None and biases_initializer is not None,
            kernel_initializer=weights_initializer,
            kernel_regularizer=weights_regularizer,
            bias_initializer=biases_initializer,
            bias_regularizer=biases_regularizer,
            trainable=trainable,
        )
        layer.kernel_name, layer.bias_name = "weights", "biases"
        outputs = layer(inputs, scope=opened)
        outputs = normalizer_fn(outputs, **normalizer_params or {}) if normalizer_fn else outputs
        outputs = activation_fn(outputs) if activation_fn else outputs
    _note_variables(layer, opened, variables_collections)
    return collect_named_outputs(outputs_collections, opened.name, outputs)


@add_arg_scope
def fully_connected(inputs: TensorLike, num_outputs: int, *args: Any, **options: Any) -> Any:
    """A dense layer, by default with ReLU.

    The options are `activation_fn`, `normalizer_fn`, `normalizer_params`, `weights_initializer`,
    `weights_regularizer`, `biases_initializer`, `biases_regularizer`, `reuse`,
    `variables_collections`, `outputs_collections`, `trainable` and `scope`.
    """
    return _affine(
        lambda **kw: layers.Dense(num_outputs, **kw), "fully_connected", inputs, *args, **options
    )


@add_arg_scope
def conv2d(
    inputs: TensorLike,
    num_outputs: int,
    kernel_size: Any,
    stride: Any = 1,
    padding: str = "SAME",
    data_format: str | None = None,
    rate: Any = 1,
    *args: Any,
    **options: Any,
) -> Any:
    """A convolution layer, with the options of `fully_connected`."""
    shape = num_outputs, kernel_size, stride, padding, _FORMATS[data_format], rate
    return _affine(lambda **kw: layers.Conv2D(*shape, **kw), "Conv", inputs, *args, **options)


@add_arg_scope
def conv2d_transpose(
    inputs: TensorLike,
    num_outputs: int,
    kernel_size: Any,
    stride: Any = 1,
    padding: str = "SAME",
    data_format: str | None = None,
    *args: Any,
    **options: Any,
) -> Any:
    """A transposed convolution layer, with the options of `fully_connected`."""
    shape = num_outputs, kernel_size, stride, padding, _FORMATS[data_format]
    name = "Conv2d_transpose"
    return _affine(
        lambda **kw: layers.Conv2DTranspose(*shape, **kw), name, inputs, *args, **options
    )


def _collected(collections: Any, name: str, outputs: Any) -> Any:
    return collect_named_outputs(collections, get_variable_scope().path_of(name), outputs)


def _pooling(layer: Any) -> Callable[..., Any]:
    @add_arg_scope
    def pool(
        inputs: TensorLike,
        kernel_size: Any,
        stride: Any = 2,
        padding: str = "VALID",
        data_format: str | None = None,
        outputs_collections: Any = None,
        scope: str | None = None,
    ) -> Any:
        """Pool windows over two axes."""
        outputs = layer(kernel_size, stride, padding, _FORMATS[data_format], name=scope)(inputs)
        return _collected(outputs_collections, scope or layer.__name__, outputs)

    return pool


@add_arg_scope
def flatten(inputs: TensorLike, outputs_collections: Any = None, scope: str | None = None) -> Any:
    """Keep the first axis, and join the others."""
    return _collected(outputs_collections, scope or "Flatten", layers.flatten(inputs, scope))


@add_arg_scope
def dropout(
    inputs: TensorLike,
    keep_prob: Any = 0.5,
    noise_shape: Any = None,
    is_training: Any = True,
    outputs_collections: Any = None,
    scope: str | None = None,
    seed: int | None = None,
) -> Any:
    """Keep each element with probability `keep_prob`, if `is_training`."""
    outputs = layers.dropout(inputs, 1 - keep_prob, noise_shape, seed, is_training, scope)
    return _collected(outputs_collections, scope or "Dropout", outputs)


@add_arg_scope
def batch_norm(
    inputs: TensorLike,
    decay: Any = 0.999,
    center: bool = True,
    scale: bool = False,
    epsilon: Any = 0.001,
    activation_fn: Any = None,
    param_initializers: dict[str, Any] | None = None,
    *,
    updates_collections: Any = GraphKeys.UPDATE_OPS,
    is_training: Any = True,
    reuse: Any = None,
    trainable: bool = True,
    variables_collections: Any = None,
    outputs_collections: Any = None,
    fused: bool | None = None,
    data_format: str = "NHWC",
    scope: Any = None,
) -> Any:
    """Batch normalisation. With no `updates_collections`, each run moves the averages."""
    given = {f"{name}_initializer": x for name, x in (param_initializers or {}).items()}
    axis = 1 if data_format == "NCHW" else -1
    with variable_scope(scope, "BatchNorm", reuse=reuse) as opened:
        layer = layers.BatchNormalization(
            axis, decay, epsilon, center, scale, fused=fused, trainable=trainable, **given
        )
        outputs = layer(inputs, training=is_training, scope=opened)
        for update in layer.updates:
            get_collection_ref(GraphKeys.UPDATE_OPS).remove(update)
            add_to_collections(updates_collections or (), update)
        with control_dependencies(layer.updates if updates_collections is None else []):
            outputs = v2.identity(outputs)
        outputs = activation_fn(outputs) if activation_fn else outputs
    _note_variables(layer, opened, variables_collections)
    return collect_named_outputs(outputs_collections, opened.name, outputs)


@add_arg_scope
def layer_norm(
    inputs: TensorLike,
    center: bool = True,
    scale: bool = True,
    activation_fn: Any = None,
    reuse: Any = None,
    *,
    trainable: bool = True,
    begin_norm_axis: int = 1,
    begin_params_axis: int = -1,
    scope: Any = None,
) -> Any:
    """Normalise each example over the axes from `begin_norm_axis` on."""
    x = v2.convert_to_tensor(inputs)
    with variable_scope(scope, "LayerNorm", reuse=reuse):
        shape = x.shape[begin_params_axis:]
        beta, gamma = (
            get_variable(name, shape, x.dtype, start, trainable=trainable) if is_used else None
            for name, start, is_used in [
                ("beta", initializers.zeros, center),
                ("gamma", initializers.ones, scale),
            ]
        )
        axes = list(range(len(x.shape)))[begin_norm_axis:]
        y = v2.nn.batch_normalization(x, *v2.nn.moments(x, axes, keepdims=True), beta, gamma, 1e-12)
        return activation_fn(y) if activation_fn else y


def embed_sequence(
    ids: TensorLike,
    vocab_size: int | None = None,
    embed_dim: int | None = None,
    *,
    initializer: Any = None,
    regularizer: Any = None,
    trainable: bool = True,
    scope: Any = None,
    reuse: Any = None,
) -> Tensor:
    """The rows for `ids` of a table named "embeddings"."""
    with variable_scope(scope, "EmbedSequence", reuse=reuse):
        shape = [vocab_size, embed_dim]
        return v2.gather(
            get_variable("embeddings", shape, None, initializer, regularizer, trainable), ids
        )


def one_hot_encoding(
    labels: TensorLike, num_classes: int, on_value: Any = 1.0, off_value: Any = 0.0
) -> Tensor:
    """`one_hot`."""
    return v2.one_hot(labels, num_classes, on_value, off_value)


def linear(inputs: TensorLike, num_outputs: int, **options: Any) -> Any:
    """`fully_connected` without an activation."""
    return fully_connected(inputs, num_outputs, None, **options)


avg_pool2d, max_pool2d = _pooling(layers.AveragePooling2D), _pooling(layers.MaxPooling2D)
convolution2d, convolution2d_transpose = conv2d, conv2d_transpose
xavier_initializer_conv2d = xavier_initializer
