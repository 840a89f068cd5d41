"""The one table of TensorFlow's op types, for reading and for writing."""

from __future__ import annotations

import functools
from collections.abc import Callable

import eagerflow as tf
from eagerflow._src.core.convert import as_attribute
from eagerflow._src.core.graph import Node
from eagerflow._src.core.op import Op
from eagerflow._src.formats.tensorflow_types import building, writing
from eagerflow._src.formats.tensorflow_types.rows import Form, Row, both_ways, form, read_only
from eagerflow._src.ops.arrays.masking import where_by_rows
from eagerflow._src.ops.arrays.variable_updates import ASSIGN_ADD, ASSIGN_SUB


def _listed(row: Callable[[str], Row], listing: str) -> dict[str, Row]:
    """From entries `Type=function`, or `Type` where the function's name is that in lower case."""
    pairs = (entry.partition("=") for entry in listing.split())
    return {type: row(function or type.lower()) for type, _, function in pairs}


def _reduction(name: str) -> Row:
    reduce = getattr(tf, f"reduce_{name}")
    return Row(lambda x, axis, *, keep_dims=False: reduce(x, axis, keep_dims), writing.reduction)


def _position(name: str) -> Row:
    return both_ways(name, ("axis", "dimension", "Tidx"), output_type=("dtype", tf.int64))


def _update(op: Op) -> dict[str, Row]:
    build = lambda graph, target, value: graph.assign(op, target, value)  # noqa: E731
    return {
        op.name: Row(build, writing.assignment, hints="use_locking"),
        f"{op.name}VariableOp": Row(build, hints="dtype"),
    }


TYPES: dict[str, Row] = {
    **_listed(
        both_ways,
        """Abs Acos Acosh AddV2=add Asin Asinh Atan Atan2 Atanh Ceil Cos Cosh Elu Erf Exp Expm1
        DivNoNan=divide_no_nan Floor FloorDiv FloorMod Greater GreaterEqual=greater_equal
        IsFinite=is_finite IsInf=is_inf IsNan=is_nan Less LessEqual=less_equal Log Log1p Maximum
        Minimum Mul=multiply Neg=negative Pow Rank RealDiv Reciprocal Relu Relu6 Rint Rsqrt
        SelectV2=where Selu Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Square
        StopGradient=stop_gradient Sub=subtract Tan Tanh MulNoNan=multiply_no_nan""",
    ),
    **_listed(
        read_only,
        """Add ClipByValue=clip_by_value Erfc Inv=reciprocal InvertPermutation=invert_permutation
        L2Loss=l2_loss Lgamma Mod=truncatemod OnesLike=ones_like Pad Range
        Round Slice Snapshot=identity SquaredDifference=squared_difference Where
        UnsortedSegmentSum=unsorted_segment_sum ZerosLike=zeros_like""",
    ),
    **_listed(
        lambda name: Row(read_only(name).build, writing.logical),
        "LogicalAnd=logical_and LogicalNot=logical_not LogicalOr=logical_or",
    ),
    **_listed(_reduction, "Sum Mean Max Min Prod Any All"),
    **_listed(_position, "ArgMax ArgMin"),
    **_listed(lambda name: both_ways(name, out_type=("dtype", tf.int32)), "Shape Size"),
    **_listed(
        lambda name: both_ways(name, fits=writing.is_along_last_axis),
        "Softmax LogSoftmax=log_softmax",
    ),
    **{f"FusedBatchNorm{version}": Row(building.batch_norm) for version in ("", "V2", "V3")},
    "AddN": Row(lambda *xs: tf.add_n(xs)),
    "AvgPool": Row(building.pooling(tf.nn.avg_pool2d), writing.windowed),
    "BatchMatMul": Row(building.batch_matmul, hints="grad_x grad_y"),
    "BatchMatMulV2": Row(building.batch_matmul, writing.batch_matmul, "MatMul", "grad_x grad_y"),
    "BiasAdd": Row(lambda x, bias, *, data_format=None: tf.nn.bias_add(x, bias, data_format)),
    "BroadcastTo": both_ways("broadcast_to", ("shape", "shape", "Tidx")),
    "Cast": Row(building.cast, writing.cast),
    "CheckNumerics": Row(lambda x, *, message: tf.debugging.check_numerics(x, message)),
    "Concat": Row(lambda axis, *xs: tf.concat(xs, axis)),
    "ConcatV2": Row(lambda *xs: tf.concat(xs[:-1], xs[-1]), writing.concatenation),
    "Conv2D": Row(building.convolution(tf.nn.conv2d), writing.windowed, "Conv", "use_cudnn_on_gpu"),
    "Conv2DBackpropInput": Row(
        building.convolution(lambda shape, w, x, *rest: tf.nn.conv2d_transpose(x, w, shape, *rest)),
        hints="use_cudnn_on_gpu",
    ),
    "Cumsum": Row(
        lambda x, axis, *, exclusive=False, reverse=False: tf.cumsum(x, axis, exclusive, reverse)
    ),
    "DepthwiseConv2dNative": Row(building.convolution(tf.nn.depthwise_conv2d)),
    "Div": Row(lambda x, y: (tf.truncatediv if x.dtype.is_integer else tf.realdiv)(x, y)),
    "Einsum": Row(lambda *xs, equation: tf.einsum(equation, *xs)),
    "EnsureShape": Row(
        lambda x, *, shape: tf.ensure_shape(x, shape), lambda n: form(n, shape=n.outputs[0].shape)
    ),
    "Equal": Row(building.comparison(tf.equal, False), form),
    "ExpandDims": both_ways("expand_dims", ("axis", "dim", "Tdim")),
    "Fill": Row(read_only("fill").build, writing.fill, hints="index_type"),
    "Gather": read_only("gather", hints="validate_indices"),
    "GatherNd": Row(building.gather_nd),
    "GatherV2": Row(
        lambda x, at, axis, *, batch_dims=0: tf.gather(x, at, None, axis, batch_dims),
        writing.gather,
    ),
    "Identity": Row(lambda x: tf.identity(x), writing.identity, "Identity ReadVariableOp"),
    "IdentityN": Row(lambda *xs: xs),
    "InTopKV2": Row(lambda scores, targets, k: tf.nn.in_top_k(targets, scores, k)),
    "LeakyRelu": Row(lambda x, *, alpha=0.2: tf.nn.leaky_relu(x, alpha)),
    "LRN": Row(
        lambda x, *, depth_radius=5, bias=1.0, alpha=1.0, beta=0.5: (
            tf.nn.local_response_normalization(x, depth_radius, bias, alpha, beta)
        )
    ),
    "MatMul": Row(
        lambda x, y, *, transpose_a=False, transpose_b=False: tf.matmul(
            x, y, transpose_a, transpose_b
        ),
        writing.matmul,
        hints="grad_a grad_b",
    ),
    "MaxPool": Row(building.pooling(tf.nn.max_pool2d), writing.windowed),
    "MirrorPad": Row(lambda x, paddings, *, mode: tf.pad(x, paddings, mode)),
    "NotEqual": Row(building.comparison(tf.not_equal, True), form),
    "OneHot": Row(lambda at, depth, on, off, *, axis=-1: tf.one_hot(at, depth, on, off, axis)),
    "Pack": Row(
        lambda *xs, axis=0: tf.stack(xs, axis), lambda n: form(n, N=len(n.inputs), **n.attrs)
    ),
    "PadV2": Row(lambda x, paddings, value: tf.pad(x, paddings, constant_values=value)),
    "PreventGradient": read_only("identity", hints="message"),
    "RandomStandardNormal": Row(building.draw(tf.random.normal)),
    "RandomUniform": Row(building.draw(tf.random.uniform)),
    "Reshape": both_ways("reshape", ("shape", "shape", "Tshape")),
    "ResizeBilinear": Row(building.resize("bilinear")),
    "ResizeNearestNeighbor": Row(building.resize("nearest")),
    "ResourceGather": Row(
        lambda x, at, *, batch_dims=0: tf.gather(x, at, batch_dims=batch_dims),
        hints="dtype validate_indices",
    ),
    "ReverseSequence": Row(
        lambda x, n, *, seq_dim, batch_dim=0: tf.reverse_sequence(x, n, seq_dim, batch_dim)
    ),
    "ReverseV2": both_ways("reverse", ("axis", "axis", "Tidx")),
    "Select": Row(lambda condition, x, y: where_by_rows(condition, x, y)),
    "SoftmaxCrossEntropyWithLogits": Row(building.cross_entropy),
    "SparseSoftmaxCrossEntropyWithLogits": Row(building.cross_entropy),
    "Split": Row(lambda axis, x, *, num_split: tf.split(x, num_split, axis), writing.even_split),
    "SplitV": Row(
        lambda x, sizes, axis, *, num_split: tf.split(x, sizes, axis, num_split),
        writing.uneven_split,
        "Split",
    ),
    "Squeeze": Row(
        lambda x, *, squeeze_dims=None: tf.squeeze(x, as_attribute(squeeze_dims or None)),
        writing.squeeze,
    ),
    "StridedSlice": Row(
        lambda *inputs, **masks: tf.strided_slice(*inputs, **masks),
        writing.strided_slice,
        defaults=dict.fromkeys(writing.SLICE_MASKS, 0),
    ),
    "Tile": both_ways("tile", ("multiples", "multiples", "Tmultiples")),
    "TopKV2": Row(
        lambda x, k, *, sorted=True, index_type=tf.int32: tf.math.top_k(x, k, sorted, index_type)
    ),
    "Transpose": both_ways(
        "transpose",
        ("perm", "perm", "Tperm"),
        fits=lambda n: n.attrs["perm"] is not None and not n.attrs["inverse"],
    ),
    "TruncatedNormal": Row(building.draw(tf.random.truncated_normal)),
    "Unpack": Row(
        lambda x, *, num, axis=0: tf.unstack(x, num, axis),
        lambda n: form(n, num=len(n.outputs), axis=n.attrs["axis"]),
    ),
    # The graph's structure and its variables.
    "Assert": Row(
        lambda graph, condition, *data, summarize=3: graph.group(
            tf.Assert(condition, data, summarize)
        )
    ),
    "Const": Row(lambda graph, *, value: graph.constant(value), writing.constant, hints="dtype"),
    "NoOp": Row(lambda graph: graph.group(), lambda n: Form({}, {})),
    "Placeholder": Row(
        lambda graph, *, dtype, shape=None: graph.placeholder(dtype, shape), writing.shaped
    ),
    "PlaceholderWithDefault": Row(
        lambda graph, x, *, shape: graph.placeholder_with_default(x, shape),
        writing.shaped,
        hints="dtype",
    ),
    "Variable": Row(building.variable(knows_scalars=False)),
    "VariableV2": Row(building.variable(knows_scalars=True), writing.variable),
    "VarHandleOp": Row(building.variable(knows_scalars=True), hints="allowed_devices debug_name"),
    "ReadVariableOp": Row(lambda x: tf.identity(x), writing.read, hints="dtype"),
    "IsVariableInitialized": Row(lambda graph, target: graph.is_initialized(target), hints="dtype"),
    "VarIsInitializedOp": Row(lambda graph, target: graph.is_initialized(target)),
    "Assign": Row(building.assign, writing.assignment, hints="use_locking"),
    "AssignVariableOp": Row(building.assign_resource, hints="dtype"),
    **_update(ASSIGN_ADD),
    **_update(ASSIGN_SUB),
}


@functools.cache
def _writers(own_type: str) -> list[tuple[str, Callable[[Node], Form | None]]]:
    rows = TYPES.items()
    return [(type, r.write) for type, r in rows if r.write and own_type in (r.of or type).split()]


def form_of(node: Node) -> tuple[str, Form] | None:
    """The type and form that TensorFlow would give the node, or None if it has no such node."""
    for type, write in _writers(node.type) if node.op.is_registered else ():
        if written := write(node):
            return type, written
    return None
