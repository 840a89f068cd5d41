"""The real-size workloads from Keras's own layers, trained by `train_on_batch` on eagerflow."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from benchmarks.workloads import Workload, resnet_blocks
from eagerflow import keras

layers = keras.layers


def _loaded(layer: Any, weights: list[Any], *inputs: Any, **options: Any) -> Any:
    """The layer's output, once it has been built and given the weights."""
    output = layer(*inputs, **options)
    for variable, array in zip(layer.trainable_variables, weights, strict=True):
        variable.assign(array.reshape(variable.shape))
    return output


def gpt2(w: list[Any], x: Any, heads: int) -> Any:
    narrow = keras.config.dtype_policy().compute_dtype  # Or Keras gives the logits float32 work.
    width, words = w[0].shape[1], layers.ReversibleEmbedding(*w[0].shape, reverse_dtype=narrow)

    def norm(x: Any, weights: list[Any]) -> Any:
        return _loaded(layers.LayerNormalization(epsilon=1e-5), weights, x)

    def gelu(x: Any) -> Any:
        return keras.activations.gelu(x, approximate=True)

    places = layers.Lambda(lambda x: keras.ops.arange(x.shape[1])[None], autocast=False)(x)
    x = _loaded(words, w[:1], x) + _loaded(layers.Embedding(*w[1].shape), w[1:2], places)
    for p in (w[n : n + 12] for n in range(2, len(w) - 2, 12)):
        qkv = [array[..., n * width : (n + 1) * width] for n in range(3) for array in p[2:4]]
        attention, normal = layers.MultiHeadAttention(heads, width // heads), norm(x, p[:2])
        x += _loaded(attention, qkv + p[4:6], normal, normal, use_causal_mask=True)
        hidden = _loaded(layers.Dense(4 * width, gelu), p[8:10], norm(x, p[6:8]))
        x += _loaded(layers.Dense(width), p[10:], hidden)
    return keras.ops.cast(words(norm(x, w[-2:]), reverse=True), "float32")


def resnet50(w: list[Any], x: Any, depths: Any) -> Any:
    weights = (w[n : n + 3] for n in range(0, len(w), 3))

    def convolved(x: Any, stride: int = 1) -> Any:
        kernel, *norm = next(weights)
        if is_padded := stride > 1 and len(kernel) > 1:  # "same" would pad one side more.
            x = layers.ZeroPadding2D(len(kernel) // 2)(x)
        padding = "valid" if is_padded else "same"
        convolution = layers.Conv2D(kernel.shape[3], len(kernel), stride, padding, use_bias=False)
        x = _loaded(convolution, [kernel], x)
        return _loaded(layers.BatchNormalization(epsilon=1e-5), norm, x)

    relu = keras.activations.relu
    x = layers.MaxPooling2D(3, 2)(layers.ZeroPadding2D(1)(relu(convolved(x, 2))))
    for _, stride, projects in resnet_blocks(depths):
        shortcut = convolved(x, stride) if projects else x
        x = relu(convolved(relu(convolved(relu(convolved(x)), stride))) + shortcut)
    x = layers.GlobalAveragePooling2D(dtype="float32")(x)
    return _loaded(layers.Dense(len(w[-1]), dtype="float32"), w[-2:], x)


def build(workload: Workload) -> Callable[..., float]:
    options, before = dict(workload.options), keras.config.dtype_policy()
    inputs = keras.Input(workload.x.shape[1:], dtype=workload.x.dtype.name)
    keras.config.set_dtype_policy(
        "float32" if options.pop("dtype") == "float32" else "mixed_bfloat16"
    )
    try:
        model = keras.Model(inputs, globals()[workload.model](workload.weights, inputs, **options))
    finally:
        keras.config.set_dtype_policy(before)
    optimizer = {"sgd": keras.optimizers.SGD, "adam": keras.optimizers.Adam}[workload.optimizer]
    model.compile(
        optimizer(workload.rate), keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    )
    labels = (-1, *model.output.shape[1:-1])

    def step(x: Any, y: Any) -> float:
        model.reset_metrics()  # Or the loss would be a running mean.
        return float(model.train_on_batch(x, y.reshape(labels)))

    return step
