"""How to build each of TensorFlow's node types here: `build(attributes, *inputs)`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import ml_dtypes

import eagerflow as tf
from eagerflow._src.compat.v1 import graphs, image, spellings
from eagerflow._src.compat.v1.graph_util.attributes import Attributes
from eagerflow._src.compat.v1.nn.spellings import fused_batch_norm
from eagerflow._src.core.convert import as_attribute
from eagerflow._src.core.tensor import Tensor
from eagerflow._src.formats.graph_def_forms import (
    ELEMENTWISE,
    REDUCTIONS,
    SLICE_MASKS,
    functions_by_type,
)

Builder = Callable[..., Any]
_FIRST_WITH_SCALAR_PLACEHOLDERS = 22  # Earlier producers wrote an unknown shape as [].

# Types that are one function of their inputs, in order.
FUNCTIONS = ELEMENTWISE | functions_by_type("""
        Add=add BroadcastTo=broadcast_to ClipByValue=clip_by_value Erfc=erfc ExpandDims=expand_dims
        Fill=fill Gather=gather Identity=identity Inv=reciprocal
        InvertPermutation=invert_permutation L2Loss=l2_loss Lgamma=lgamma LogSoftmax=log_softmax
        Mod=truncatemod MulNoNan=multiply_no_nan OnesLike=ones_like Pad=pad PreventGradient=identity
        Range=range Rank=rank ReadVariableOp=identity RealDiv=realdiv Reshape=reshape
        ReverseV2=reverse Round=round SelectV2=where Slice=slice Snapshot=identity Softmax=softmax
        SquaredDifference=squared_difference StopGradient=stop_gradient Tile=tile
        Transpose=transpose UnsortedSegmentSum=unsorted_segment_sum Where=where ZerosLike=zeros_like
    """)


def _function(name: str) -> Builder:
    def build(a: Attributes, *inputs: Tensor) -> Any:
        home = next(space for space in (tf.math, tf, tf.nn) if hasattr(space, name))
        return getattr(home, name)(*inputs)

    return build


def _reduction(name: str) -> Builder:
    reduce = getattr(tf, f"reduce_{name.lower()}")
    return lambda a, x, axis: reduce(x, axis, a.get("keep_dims", False))


def _padding(a: Attributes) -> Any:
    pads = a.get("explicit_paddings", [])
    return (
        list(zip(pads[::2], pads[1::2], strict=True))
        if a["padding"] == "EXPLICIT"
        else a["padding"]
    )


def _window(a: Attributes) -> tuple[Any, Any, Any]:
    """The strides, the padding and the data format."""
    return a["strides"], _padding(a), a.one_of("data_format", "NHWC", "NCHW")


def _dilations(a: Attributes) -> list[int]:
    dilations: list[int] = a.get("dilations", [1] * 4)
    first = 2 if a.get("data_format") == "NCHW" else 1
    if dilations[:first] + dilations[first + 2 :] != [1, 1]:
        raise ValueError(f"dilations must be 1 for the batch and the channels, got {dilations}")
    return dilations[first : first + 2]


def _strided_slice(a: Attributes, *inputs: Any) -> Tensor:
    masks = {mask: a.get(mask, 0) for mask in SLICE_MASKS}
    return tf.strided_slice(*inputs, **masks)


def _batch_matmul(a: Attributes, x: Tensor, y: Tensor) -> Tensor:
    return tf.matmul(x, y, adjoint_a=a.get("adj_x", False), adjoint_b=a.get("adj_y", False))


def _batch_norm(a: Attributes, *inputs: Any) -> Any:
    x, scale, offset, mean, variance = inputs
    options = a.get("epsilon", 1e-4), a.get("data_format", "NHWC"), a.get("is_training", True)
    factor = a.get("exponential_avg_factor", 1.0)
    return fused_batch_norm(x, scale, offset, mean, variance, *options, None, factor)


def _cast(a: Attributes, x: Tensor) -> Tensor:
    """`Truncate` drops the bits that a narrower float lacks, where a plain cast rounds them."""
    dtype = a["DstT"]
    if a.get("Truncate") and all(t.is_floating or t.is_complex for t in (x.dtype, dtype)):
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


def _comparison(compare: Callable[..., Tensor], if_incompatible: bool) -> Builder:
    def build(a: Attributes, x: Tensor, y: Tensor) -> Tensor:
        pairs = zip(reversed(x.dims or ()), reversed(y.dims or ()), strict=False)
        is_incompatible = any(len({*pair} - {None, 1}) > 1 for pair in pairs)
        is_strict = a.get("incompatible_shape_error", True)
        return tf.constant(if_incompatible) if is_incompatible and not is_strict else compare(x, y)

    return build


def _gather_nd(a: Attributes, x: Tensor, indices: Tensor) -> Tensor:
    a.one_of("bad_indices_policy", "", "DEFAULT", "ERROR")
    return tf.gather_nd(x, indices)


def _placeholder(a: Attributes) -> Tensor:
    shape = a.get("shape")
    is_unknown = (
        a.producer < _FIRST_WITH_SCALAR_PLACEHOLDERS and shape is not None and not shape.rank
    )
    return graphs.placeholder(a["dtype"], None if is_unknown else shape)


def _draw(draw: Callable[..., Tensor]) -> Builder:
    def build(a: Attributes, shape: Tensor) -> Tensor:
        seeds = a.get("seed", 0), a.get("seed2", 0)
        return draw(shape, dtype=a["dtype"], seed=hash(seeds) if any(seeds) else None)

    return build


def _cross_entropy(a: Attributes, logits: Tensor, labels: Tensor) -> list[Tensor]:
    """The losses, and their gradient for the logits."""
    if labels.dtype.is_integer:
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits)
        labels = tf.one_hot(labels, tf.shape(logits)[-1], dtype=logits.dtype)
    else:
        losses = tf.nn.softmax_cross_entropy_with_logits(labels, logits)
    return [losses, tf.nn.softmax(logits) - labels]


def _resize(method: str) -> Builder:
    def build(a: Attributes, images: Tensor, size: Tensor) -> Any:
        options = a.get("align_corners", False), None, a.get("half_pixel_centers", False)
        images = tf.ensure_shape(images, [None] * 4) if images.ndim is None else images
        return getattr(image, f"resize_{method}")(images, size, *options)

    return build


BUILDERS: dict[str, Builder] = {
    **{type: _function(name) for type, name in FUNCTIONS.items()},
    **{type: _reduction(type) for type in REDUCTIONS},
    **dict.fromkeys(["BatchMatMul", "BatchMatMulV2"], _batch_matmul),
    **dict.fromkeys(["FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3"], _batch_norm),
    "AddN": lambda a, *xs: tf.add_n(xs),
    "ArgMax": lambda a, x, axis: tf.argmax(x, axis, a.get("output_type", tf.int64)),
    "ArgMin": lambda a, x, axis: tf.argmin(x, axis, a.get("output_type", tf.int64)),
    "Assert": lambda a, condition, *data: graphs.group(
        tf.Assert(condition, data, a.get("summarize", 3))
    ),
    "AvgPool": lambda a, x: tf.nn.avg_pool2d(x, a["ksize"], *_window(a)),
    "BiasAdd": lambda a, x, bias: tf.nn.bias_add(x, bias, a.get("data_format")),
    "Cast": _cast,
    "CheckNumerics": lambda a, x: tf.debugging.check_numerics(x, a["message"]),
    "Concat": lambda a, axis, *xs: tf.concat(xs, axis),
    "ConcatV2": lambda a, *xs: tf.concat(xs[:-1], xs[-1]),
    "Const": lambda a: graphs.get_default_graph().constant(a["value"]),
    "Conv2D": lambda a, x, w: tf.nn.conv2d(x, w, *_window(a), _dilations(a)),
    "Conv2DBackpropInput": lambda a, shape, w, x: tf.nn.conv2d_transpose(
        x, w, shape, *_window(a), _dilations(a)
    ),
    "Cumsum": lambda a, x, axis: tf.cumsum(
        x, axis, a.get("exclusive", False), a.get("reverse", False)
    ),
    "DepthwiseConv2dNative": lambda a, x, w: tf.nn.depthwise_conv2d(
        x, w, *_window(a), _dilations(a)
    ),
    "Div": lambda a, x, y: (tf.truncatediv if x.dtype.is_integer else tf.realdiv)(x, y),
    "Einsum": lambda a, *xs: tf.einsum(a["equation"], *xs),
    "EnsureShape": lambda a, x: tf.ensure_shape(x, a["shape"]),
    "Equal": _comparison(tf.equal, False),
    "GatherNd": _gather_nd,
    "GatherV2": lambda a, x, at, axis: tf.gather(x, at, None, axis, a.get("batch_dims", 0)),
    "IdentityN": lambda a, *xs: xs,
    "InTopKV2": lambda a, scores, targets, k: tf.nn.in_top_k(targets, scores, k),
    "LeakyRelu": lambda a, x: tf.nn.leaky_relu(x, a.get("alpha", 0.2)),
    "LRN": lambda a, x: tf.nn.local_response_normalization(
        x, a.get("depth_radius", 5), a.get("bias", 1.0), a.get("alpha", 1.0), a.get("beta", 0.5)
    ),
    "MatMul": lambda a, x, y: tf.matmul(
        x, y, a.get("transpose_a", False), a.get("transpose_b", False)
    ),
    "MaxPool": lambda a, x: tf.nn.max_pool2d(x, a["ksize"], *_window(a)),
    "MirrorPad": lambda a, x, paddings: tf.pad(x, paddings, a["mode"]),
    "NoOp": lambda a: graphs.no_op(),
    "NotEqual": _comparison(tf.not_equal, True),
    "OneHot": lambda a, at, depth, on, off: tf.one_hot(at, depth, on, off, a.get("axis", -1)),
    "Pack": lambda a, *xs: tf.stack(xs, a.get("axis", 0)),
    "PadV2": lambda a, x, paddings, value: tf.pad(x, paddings, constant_values=value),
    "Placeholder": _placeholder,
    "PlaceholderWithDefault": lambda a, x: graphs.placeholder_with_default(x, a["shape"]),
    "RandomStandardNormal": _draw(tf.random.normal),
    "RandomUniform": _draw(tf.random.uniform),
    "ResizeBilinear": _resize("bilinear"),
    "ResizeNearestNeighbor": _resize("nearest_neighbor"),
    "ResourceGather": lambda a, x, at: tf.gather(x, at, batch_dims=a.get("batch_dims", 0)),
    "ReverseSequence": lambda a, x, n: tf.reverse_sequence(
        x, n, a["seq_dim"], a.get("batch_dim", 0)
    ),
    "Select": lambda a, *xs: spellings.where(*xs),
    "Shape": lambda a, x: tf.shape(x, a.get("out_type", tf.int32)),
    "Size": lambda a, x: tf.size(x, a.get("out_type", tf.int32)),
    "SoftmaxCrossEntropyWithLogits": _cross_entropy,
    "SparseSoftmaxCrossEntropyWithLogits": _cross_entropy,
    "Split": lambda a, axis, x: tf.split(x, a["num_split"], axis),
    "SplitV": lambda a, x, sizes, axis: tf.split(x, sizes, axis, a["num_split"]),
    "Squeeze": lambda a, x: tf.squeeze(x, as_attribute(a.get("squeeze_dims") or None)),
    "StridedSlice": _strided_slice,
    "TopKV2": lambda a, x, k: tf.math.top_k(
        x, k, a.get("sorted", True), a.get("index_type", tf.int32)
    ),
    "TruncatedNormal": _draw(tf.random.truncated_normal),
    "Unpack": lambda a, x: tf.unstack(x, a["num"], a.get("axis", 0)),
}
