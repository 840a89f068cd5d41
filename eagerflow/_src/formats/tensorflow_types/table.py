"""The one table of TensorFlow's op types, for reading and for writing.

After adding a type, run `tools/op_definitions.py`. `rewrites/` has our ops that are not one type.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np

import eagerflow as tf
from eagerflow._src.core.convert import as_attribute
from eagerflow._src.core.dtypes import OF_NUMPY
from eagerflow._src.core.graph import Node
from eagerflow._src.core.storage import Slot
from eagerflow._src.core.tensor import Tensor
from eagerflow._src.formats.tensorflow_types import building, writing
from eagerflow._src.formats.tensorflow_types.building_training import TRAINING_TYPES
from eagerflow._src.formats.tensorflow_types.definitions import definition_of
from eagerflow._src.formats.tensorflow_types.rows import (
    Form,
    Row,
    both_ways,
    calls,
    form,
    function_named,
    listed,
)
from eagerflow._src.formats.tensorflow_types.table_layers import LAYER_TYPES
from eagerflow._src.formats.tensorflow_types.table_state import STATE_TYPES
from eagerflow._src.formats.tensorflow_types.table_text import TEXT_TYPES
from eagerflow._src.ops.arrays.masking import where_by_rows


def _reduction(name: str) -> Row:
    row = calls(f"reduce_{name}", "keep_dims")
    row.write = writing.reduction
    return row


def _scan(name: str) -> Row:
    row = calls(name, "exclusive", "reverse")
    row.write = writing.scan
    return row


def _gradient(function: str) -> Row:
    """A type that takes a cotangent and then the function's input."""
    return Row(lambda g, x: building.input_gradient(function_named(function), x, g))


def _search(side: str) -> Row:
    return Row(lambda x, values, *, out_type: tf.searchsorted(x, values, side, out_type))


def _real_transform(function: str) -> Row:
    return calls(function, hints="Tcomplex" if function.startswith("r") else "Treal")


_ARITHMETIC: dict[str, Row] = {
    **listed(
        both_ways,
        """Abs Acos Acosh AddV2=add Asin Asinh Atan Atan2 Atanh Ceil Cos Cosh Elu Erf Exp Expm1
        DivNoNan=divide_no_nan Floor FloorDiv=floordiv FloorMod=floormod Greater GreaterEqual
        IsFinite IsInf IsNan Less LessEqual Log Log1p Maximum Minimum Mul=multiply Neg=negative Pow
        RealDiv=realdiv Reciprocal Relu Relu6 Rint Rsqrt SelectV2=where Selu Sigmoid Sign Sin Sinh
        Softplus Softsign Sqrt Square StopGradient Sub=subtract Tan Tanh MulNoNan=multiply_no_nan
        LogicalAnd LogicalNot LogicalOr Conj BitwiseAnd BitwiseOr BitwiseXor Invert LeftShift
        RightShift NextAfter=nextafter Xdivy Xlogy Xlog1py TruncateDiv=truncatediv
        TruncateMod=truncatemod Erfc Erfinv Ndtri Lgamma Digamma Dawsn Expint Spence FresnelSin
        FresnelCos BesselI0 BesselI1 BesselI0e BesselI1e BesselJ0 BesselJ1 BesselK0 BesselK1
        BesselK0e BesselK1e BesselY0 BesselY1 Polygamma Zeta Igamma Igammac""",
    ),
    **listed(
        calls,
        """Add Betainc ClipByValue Inv=reciprocal L2Loss Mod=truncatemod Round Cross
        SquaredDifference SegmentSum SegmentMean SegmentMax SegmentMin SegmentProd
        UnsortedSegmentSum UnsortedSegmentMax UnsortedSegmentMin UnsortedSegmentProd
        HistogramFixedWidth,dtype EuclideanNorm=reduce_euclidean_norm,keep_dims
        CheckNumerics=debugging.check_numerics,message
        CheckNumericsV2=debugging.check_numerics,message""",
    ),
    **listed(functools.partial(calls, hints="Tout"), "Complex Real Imag Angle ComplexAbs=abs"),
    **listed(_reduction, "Sum Mean Max Min Prod Any All"),
    **listed(_scan, "Cumsum Cumprod CumulativeLogsumexp"),
    **listed(
        lambda name: both_ways(name, ("axis", "dimension"), output_type="dtype"),
        "ArgMax=argmax ArgMin=argmin",
    ),
    **listed(_gradient, "ReluGrad=relu SoftplusGrad=softplus SoftsignGrad=softsign"),
    "AccumulateNV2": calls("add_n", hints="shape"),
    "ApproximateEqual": Row(lambda x, y, *, tolerance: abs(x - y) < tolerance),
    "Bincount": Row(lambda x, size, weights: building.bins(0, 1, x, size, weights, False)[0]),
    "Bucketize": Row(building.bucketize),
    "Cast": Row(building.cast, writing.cast),
    "DenseBincount": Row(building.dense_bins),
    "Div": Row(lambda x, y: (tf.truncatediv if x.dtype.is_integer else tf.realdiv)(x, y)),
    "EluGrad": Row(lambda g, y: tf.where(y < 0, g * (y + 1), g)),
    "Equal": Row(building.comparison(tf.equal, False), form),
    **listed(
        calls,
        """FakeQuantWithMinMaxArgs,min,max,num_bits,narrow_range
        FakeQuantWithMinMaxVars,num_bits,narrow_range
        FakeQuantWithMinMaxVarsPerChannel,num_bits,narrow_range""",
    ),
    "IgammaGradA": Row(
        lambda a, x: building.input_gradient(
            lambda a: tf.math.igamma(a, x), a + tf.zeros_like(x), tf.ones_like(a + x)
        ),
        form,
    ),
    "InTopK": Row(lambda scores, targets, *, k: tf.nn.in_top_k(targets, scores, k)),
    "InTopKV2": Row(lambda scores, targets, k: tf.nn.in_top_k(targets, scores, k)),
    "LeakyRelu": both_ways("leaky_relu", fits=lambda n: n.inputs[0].dtype.size < 8, alpha="alpha"),
    "LeakyReluGrad": Row(lambda g, x, *, alpha: tf.where(x > 0, g, g * alpha)),
    "LowerBound": _search("left"),
    "NotEqual": Row(building.comparison(tf.not_equal, True), form),
    "ReciprocalGrad": Row(lambda y, g: -g * tf.math.conj(y * y)),
    "Relu6Grad": Row(lambda g, x: tf.where((x > 0) & (x < 6), g, 0)),
    "RsqrtGrad": Row(lambda y, g: -0.5 * g * tf.math.conj(y * y * y)),
    "Select": Row(lambda condition, x, y: where_by_rows(condition, x, y)),
    "SigmoidGrad": Row(lambda y, g: g * tf.math.conj(y * (1 - y))),
    "SqrtGrad": Row(lambda y, g: 0.5 * g / tf.math.conj(y)),
    "TanhGrad": Row(lambda y, g: g * tf.math.conj(1 - y * y)),
    "TopKV2": calls("top_k", "sorted", "index_type"),
    "UpperBound": _search("right"),
}

_ARRAYS: dict[str, Row] = {
    **listed(
        calls,
        """InvertPermutation OnesLike Pad Range Roll LinSpace=linspace UnravelIndex
        Snapshot=identity DeepCopy=identity GuaranteeConst=identity MirrorPad=pad,mode
        ReverseSequence,seq_dim,batch_dim ShapeN,out_type DynamicPartition,num_partitions
        DynamicStitch ParallelDynamicStitch=dynamic_stitch SpaceToBatchND=space_to_batch_nd
        BatchToSpaceND=batch_to_space DepthToSpace,block_size,data_format
        SpaceToDepth,block_size,data_format BroadcastArgs=broadcast_dynamic_shape""",
    ),
    **listed(both_ways, "Rank Where"),
    **listed(lambda name: both_ways(name, out_type="dtype"), "Shape Size"),
    **listed(
        lambda name: Row(building.at_coordinates(name)),
        """ScatterNd TensorScatterUpdate=tensor_scatter_nd_update
        TensorScatterAdd=tensor_scatter_nd_add TensorScatterSub=tensor_scatter_nd_sub
        TensorScatterMax=tensor_scatter_nd_max TensorScatterMin=tensor_scatter_nd_min""",
    ),
    **dict.fromkeys(
        ["Unique", "UniqueV2", "UniqueWithCounts", "UniqueWithCountsV2"], Row(building.unique)
    ),
    "BatchToSpace": Row(
        lambda x, crops, *, block_size: tf.batch_to_space(x, [block_size] * 2, crops)
    ),
    "Bitcast": both_ways("bitcast", type="dtype"),
    "BroadcastGradientArgs": Row(building.broadcast_axes),
    "BroadcastTo": both_ways("broadcast_to", ("shape", "shape")),
    "Concat": Row(lambda axis, xs: tf.concat(xs, axis)),
    "ConcatOffset": Row(building.concat_offsets),
    "ConcatV2": Row(lambda xs, axis: tf.concat(xs, axis), writing.concatenation),
    "ConjugateTranspose": Row(lambda x, perm: tf.transpose(x, perm, conjugate=True)),
    "Empty": calls("zeros", "dtype", hints="init"),
    "EnsureShape": Row(
        lambda x, *, shape: tf.ensure_shape(x, shape), lambda n: form(n, shape=n.outputs[0].shape)
    ),
    "ExpandDims": both_ways("expand_dims", ("axis", "dim")),
    "Fill": Row(lambda dims, value: tf.fill(dims, value), writing.fill),
    "Gather": calls("gather", hints="validate_indices"),
    "GatherNd": Row(
        building.at_coordinates("gather_nd"), lambda n: None if n.attrs["batch_dims"] else form(n)
    ),
    "GatherV2": Row(
        lambda x, at, axis, *, batch_dims: tf.gather(x, at, None, axis, batch_dims), writing.gather
    ),
    "ListDiff": Row(building.difference),
    "MirrorPadGrad": Row(building.mirror_pad_gradient),
    "OneHot": Row(
        lambda at, depth, on, off, *, axis: tf.one_hot(at, depth, on, off, axis), writing.one_hot
    ),
    "Pack": Row(
        lambda xs, *, axis: tf.stack(xs, axis), lambda n: None if n.late else form(n, **n.attrs)
    ),
    "PadV2": Row(
        lambda x, paddings, value: tf.pad(x, paddings, constant_values=value), writing.padding
    ),
    "PreventGradient": calls("identity", hints="message"),
    "Reshape": both_ways("reshape", ("shape", "shape")),
    "ReverseV2": both_ways("reverse", ("axis", "axis")),
    "Slice": Row(lambda x, begin, size: tf.slice(x, begin, size), lambda n: form(n, n.attrs)),
    "SpaceToBatch": Row(
        lambda x, pads, *, block_size: tf.space_to_batch(x, [block_size] * 2, pads)
    ),
    "Split": Row(lambda axis, x, *, num_split: tf.split(x, num_split, axis), writing.even_split),
    "SplitV": Row(
        lambda x, sizes, axis, *, num_split: tf.split(x, sizes, axis, num_split),
        writing.uneven_split,
        "Split",
    ),
    "Squeeze": Row(
        lambda x, *, squeeze_dims: tf.squeeze(x, as_attribute(squeeze_dims or None)),
        writing.squeeze,
    ),
    "StridedSlice": Row(
        lambda *inputs, **masks: tf.strided_slice(*inputs, **masks),
        writing.strided_slice,
        takes=writing.SLICE_MASKS,
    ),
    "StridedSliceGrad": Row(
        lambda shape, *rest, **masks: building.set_slice(
            tf.zeros(shape, rest[-1].dtype), *rest, **masks
        ),
        takes=writing.SLICE_MASKS,
    ),
    "TensorStridedSliceUpdate": Row(building.set_slice, takes=writing.SLICE_MASKS),
    "Tile": both_ways("tile", ("multiples", "multiples")),
    "Transpose": both_ways(
        "transpose",
        ("perm", "perm"),
        fits=lambda n: n.attrs["perm"] is not None and not n.attrs["inverse"],
    ),
    "Unpack": Row(
        lambda x, *, num, axis: tf.unstack(x, num, axis),
        lambda n: form(n, num=len(n.outputs), axis=n.attrs["axis"]),
    ),
}

_MATRICES: dict[str, Row] = {
    **listed(both_ways, "Cholesky MatrixDeterminant=det MatrixSquareRoot=sqrtm"),
    **listed(
        calls,
        """Diag=tensor_diag DiagPart=tensor_diag_part MatrixDiag=diag MatrixDiagPart=diag_part
        MatrixSetDiag=set_diag MatrixBandPart=band_part MatrixInverse=inv,adjoint
        MatrixSolve=solve,adjoint MatrixTriangularSolve=triangular_solve,lower,adjoint
        MatrixSolveLs=lstsq,fast LogMatrixDeterminant=slogdet MatrixLogarithm=logm
        Qr,full_matrices Lu,output_idx_type FFT=fft IFFT=ifft FFT2D=fft2d IFFT2D=ifft2d
        FFT3D=fft3d IFFT3D=ifft3d""",
    ),
    **listed(
        _real_transform,
        "RFFT=rfft RFFT2D=rfft2d RFFT3D=rfft3d IRFFT=irfft IRFFT2D=irfft2d IRFFT3D=irfft3d",
    ),
    "BatchMatMul": Row(building.batch_matmul, hints="grad_x grad_y"),
    "BatchMatMulV2": Row(building.batch_matmul, writing.batch_matmul, "MatMul", "grad_x grad_y"),
    "BatchMatMulV3": Row(building.batch_matmul, hints="grad_x grad_y"),
    "Eig": Row(building.eigenvalues("eig", "eigvals")),
    "Einsum": Row(lambda xs, *, equation: tf.einsum(equation, *xs)),
    "MatMul": Row(
        lambda x, y, *, transpose_a, transpose_b: tf.matmul(x, y, transpose_a, transpose_b),
        writing.matmul,
        hints="grad_a grad_b",
    ),
    **dict.fromkeys(["MatrixDiagV2", "MatrixDiagV3"], Row(building.diagonal_matrix)),
    **dict.fromkeys(
        ["MatrixDiagPartV2", "MatrixDiagPartV3"],
        Row(
            lambda x, k, padding, *, align="LEFT_LEFT": tf.linalg.diag_part(
                x, k=building.band(k), padding_value=padding, align=align
            )
        ),
    ),
    **dict.fromkeys(
        ["MatrixSetDiagV2", "MatrixSetDiagV3"],
        Row(
            lambda x, diagonal, k, *, align="LEFT_LEFT": tf.linalg.set_diag(
                x, diagonal, k=building.band(k), align=align
            )
        ),
    ),
    "SelfAdjointEigV2": Row(building.eigenvalues("eigh", "eigvalsh")),
    "Svd": Row(building.singular_values),
    "TridiagonalSolve": calls("tridiagonal_solve", hints="partial_pivoting"),
}

_DRAWS: dict[str, Row] = {
    **listed(
        lambda name: Row(building.draw(name)),
        "RandomUniform=uniform RandomStandardNormal=normal TruncatedNormal RandomPoissonV2=poisson",
    ),
    **listed(
        lambda name: Row(building.counter_draw(name)),
        """StatelessRandomUniformV2=UNIFORM StatelessRandomNormalV2=NORMAL
        StatelessTruncatedNormalV2=TRUNCATED_NORMAL StatelessRandomUniformFullIntV2=BITS""",
    ),
    **listed(
        lambda name: Row(lambda *xs, dtype: function_named(name)(*xs, dtype=dtype)),
        """StatelessRandomUniform=stateless_uniform StatelessRandomNormal=stateless_normal
        StatelessTruncatedNormal StatelessRandomPoisson=stateless_poisson""",
    ),
    "Multinomial": Row(building.multinomial),
    "RandomShuffle": Row(building.shuffle),
    "RandomUniformInt": Row(building.integer_draw),
    "StatelessMultinomial": calls("stateless_categorical", "output_dtype"),
    "StatelessRandomBinomial": calls("stateless_binomial", "dtype"),
    "StatelessRandomGammaV2": Row(
        lambda shape, seed, alpha: tf.random.stateless_gamma(shape, seed, alpha, dtype=alpha.dtype)
    ),
    "StatelessRandomGammaV3": Row(building.counter_gamma),
    "StatelessShuffle": Row(building.counter_shuffle),
    "StatelessRandomGetAlg": Row(lambda: tf.constant(1)),
    "StatelessRandomGetKeyCounter": Row(building.key_and_counter),
    "StatelessRandomGetKeyCounterAlg": Row(
        lambda seed: [*building.key_and_counter(seed), tf.constant(1)]
    ),
    "StatelessRandomUniformInt": Row(
        lambda shape, seed, low, high: tf.random.stateless_uniform(
            shape, seed, low, high, low.dtype
        )
    ),
    "StatelessRandomUniformIntV2": Row(building.counter_integers),
}

TYPES = _ARITHMETIC | _ARRAYS | _MATRICES | LAYER_TYPES | _DRAWS | TEXT_TYPES | STATE_TYPES
TYPES |= TRAINING_TYPES


@functools.cache
def _writers(own_type: str) -> list[tuple[str, Callable[[Node], Form | None]]]:
    rows = TYPES.items()
    return [(type, r.write) for type, r in rows if r.write and own_type in (r.of or type).split()]


def _completed(type: str, written: Form) -> Form | None:
    """With arrays for its integers, and all its attributes. None if the dtypes do not fit."""
    inputs, definition = dict(written.inputs), definition_of(type)
    for key, value in inputs.items():
        if not isinstance(value, Tensor | Slot):
            if any(abs(number) >= 2**31 for number in np.ravel(np.array(value, object))):
                return None
            inputs[key] = np.array(value, np.int32)
    dtypes = [OF_NUMPY[x.dtype] if isinstance(x, np.ndarray) else x.dtype for x in inputs.values()]
    attrs = definition.completed(dtypes, written.attrs)
    pairs = zip(inputs.values(), dtypes, definition.dtypes(definition.inputs, attrs), strict=True)
    fits = all(isinstance(x, Slot) or given is wanted for x, given, wanted in pairs)
    return Form(inputs, attrs) if fits else None


def form_of(node: Node) -> tuple[str, Form] | None:
    """The type and form that TensorFlow would give the node, or None if it has no such node."""
    for type, write in _writers(node.type) if node.op.is_registered else ():
        if (written := write(node)) and (completed := _completed(type, written)):
            return type, completed
    return None
