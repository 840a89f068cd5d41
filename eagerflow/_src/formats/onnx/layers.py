"""Converters of convolutions, pooling, softmax and random draws."""

from __future__ import annotations

from typing import Any

from eagerflow._src.core import shapes
from eagerflow._src.formats.onnx.builder import (
    Builder,
    Converter,
    UnsupportedError,
    Value,
    constant,
)
from eagerflow._src.ops.nn.softmax import LOG_OF
from eagerflow._src.ops.nn.window_geometry import Axis, window_axes


def _channels_first(g: Builder, x: Value, spatial: int) -> Value:
    return g.Transpose(x, perm=[0, spatial + 1, *range(1, spatial + 1)])


def _channels_last(g: Builder, x: Value, spatial: int) -> Value:
    return g.Transpose(x, perm=[0, *range(2, spatial + 2), 1])


def _kernel(g: Builder, filters: Value, spatial: int) -> Value:
    order = [spatial + 1, spatial, *range(spatial)]
    known = filters.array
    return g.Transpose(filters, perm=order) if known is None else constant(known.transpose(order))


def _known(dims: Any, role: str) -> Any:
    if not shapes.is_static(dims):
        raise UnsupportedError(f"{role} must be known")
    return dims


def _pads(axes: list[Axis]) -> list[int]:
    return [axis.before for axis in axes] + [axis.after for axis in axes]


def _geometry(dims: Any, window: Any, strides: Any, dilations: Any, padding: Any) -> dict[str, Any]:
    attrs = {"kernel_shape": window, "strides": strides, "dilations": dilations}
    if padding == "VALID":
        return attrs
    if padding != "SAME":
        return attrs | {"pads": [pair[end] for end in (0, 1) for pair in padding]}
    sizes = dims[1:-1] if dims else (None,) * len(window)
    # With a stride of 1 the padding does not depend on the size.
    sizes = tuple(1 if step == 1 else size for size, step in zip(sizes, strides, strict=True))
    if None in sizes and max(dilations) == 1 and all(map(int.__le__, strides, window)):
        return attrs | {"auto_pad": "SAME_UPPER"}
    shape = (1, *_known(sizes, "the input's spatial size"), 1)
    return attrs | {"pads": _pads(window_axes(shape, window, strides, dilations, padding))}


def _groups(dims: Any, filters: Any) -> int:
    return int(_known(dims and dims[-1:], "the number of channels")[0] // filters[-2])


def _convolve(g: Builder, x: Value, filters: Value, **attrs: Any) -> Value:
    shape = _known(filters.dims, "the filters' shape")
    spatial, geometry = len(shape) - 2, _geometry(x.dims, shape[:-2], **attrs)
    inputs = _channels_first(g, x, spatial), _kernel(g, filters, spatial)
    return _channels_last(g, g.Conv(*inputs, group=_groups(x.dims, shape), **geometry), spatial)


def _convolve_back(g: Builder, y: Value, filters: Value, *, shape: Any, **attrs: Any) -> Value:
    dims, taps = (1, *(g.out[0].dims or ())[1:]), _known(filters.dims, "the filters' shape")
    axes = window_axes(_known(dims, "the output's spatial size"), taps[:-2], **attrs)
    # Spread over the whole padded length, then cut: ONNX's own padding has limits.
    spread = g.ConvTranspose(
        _channels_first(g, y, len(axes)),
        _kernel(g, filters, len(axes)),
        group=_groups(dims, taps),
        strides=attrs["strides"],
        dilations=attrs["dilations"],
    )
    ends = [a.before + a.size - (a.windows - 1) * a.stride - a.span for a in axes]
    pads = [0, 0, *[-axis.before for axis in axes], 0, 0, *ends]
    return _channels_last(g, g.Pad(spread, pads), len(axes))


def _pooling(op_type: str) -> Converter:
    def convert(g: Builder, x: Value, *, window: Any, **attrs: Any) -> Value:
        planes, geometry = _channels_first(g, x, len(window)), _geometry(x.dims, window, **attrs)
        return _channels_last(g, getattr(g, op_type)(planes, **geometry), len(window))

    return convert


def _cross_entropy(g: Builder, logits: Value, labels: Value) -> Value:
    picks = g.Unsqueeze(g.int64(labels), [-1])
    return g.Neg(g.Squeeze(g.GatherElements(g.LogSoftmax(logits), picks, axis=-1), [-1]))


def _drawing(op_type: str) -> Converter:
    def convert(g: Builder, key: Value, *, shape: Any, dtype: Any) -> Value:
        if not key.is_stream_key:
            raise UnsupportedError("ONNX cannot repeat the draws of a stateless seed")
        model = g.Expand(constant(0, dtype), g.int64(shape))
        return getattr(g, op_type)(model, dtype=dtype)  # type: ignore[no-any-return]

    return convert


CONVERTERS: dict[str, Converter] = {
    "Conv": _convolve,
    "ConvBackpropInput": _convolve_back,
    "MaxPool": _pooling("MaxPool"),
    "AvgPool": _pooling("AveragePool"),
    "Softmax": lambda g, logits, axis: g.Softmax(logits, axis=axis),
    "LogSoftmax": lambda g, logits, axis: g.LogSoftmax(logits, axis=axis),
    "SparseSoftmaxCrossEntropyWithLogits": _cross_entropy,
    "NextRandomKey": lambda g, slot: Value("", slot.dtype, is_stream_key=True),
    "RandomUniform": _drawing("RandomUniformLike"),
    "RandomStandardNormal": _drawing("RandomNormalLike"),
}
# These share the type "Log", and take the logits last.
LOGARITHMS: dict[Any, Converter] = {
    LOG_OF["softmax"]: lambda g, p, logits, axis: g.LogSoftmax(logits, axis=axis),
    LOG_OF["sigmoid"]: lambda g, p, logits, axis: g.Neg(g.Softplus(g.Neg(logits))),
    LOG_OF["1-sigmoid"]: lambda g, q, p, logits, axis: g.Neg(g.Softplus(logits)),
}
