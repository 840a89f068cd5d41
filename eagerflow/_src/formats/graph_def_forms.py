"""TensorFlow's node type, inputs and attributes for each op that has an equal there."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from eagerflow._src.core.dtypes import BOOLS, OF_NUMPY, int32
from eagerflow._src.core.graph import Node
from eagerflow._src.core.tensor import SymbolicTensor


def functions_by_type(listing: str) -> dict[str, str]:
    """From entries `Type=function`, or `Type` where the function's name is that in lower case."""
    pairs = (entry.partition("=") for entry in listing.split())
    return {type: function or type.lower() for type, _, function in pairs}


# Ops with no attribute but the dtype "T". Each is the function of that name in `math` or in `nn`.
ELEMENTWISE = functions_by_type("""
        Abs Acos Acosh AddV2=add Asin Asinh Atan Atan2 Atanh Ceil Cos Cosh DivNoNan=divide_no_nan
        Elu Equal Erf Exp Expm1 Floor FloorDiv FloorMod Greater GreaterEqual=greater_equal
        IsFinite=is_finite IsInf=is_inf IsNan=is_nan Less LessEqual=less_equal Log Log1p
        LogicalAnd=logical_and LogicalNot=logical_not LogicalOr=logical_or Maximum Minimum
        Mul=multiply Neg=negative NotEqual=not_equal Pow RealDiv=divide Reciprocal Relu Relu6 Rint
        Rsqrt Selu Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Square Sub=subtract Tan Tanh
    """)
REDUCTIONS = ("Sum", "Mean", "Max", "Min", "Prod", "Any", "All")
SLICE_MASKS = ("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask")


class Form(NamedTuple):
    """An input is a tensor, a variable's slot, or integers that become a Const named by its key."""

    type: str
    inputs: dict[Any, Any]
    attrs: dict[str, Any]


def _form(node: Node, type: str = "", /, extra: Any = None, **attrs: Any) -> Form:
    """The node's own inputs, then `extra`."""
    inputs = dict(enumerate(node.inputs)) | (extra or {})
    return Form(type or node.type, inputs, {"T": node.inputs[0].dtype} | attrs)


def _index_type(value: Any) -> Any:
    return value.dtype if isinstance(value, SymbolicTensor) else int32


def _elementwise(node: Node) -> Form:
    form = _form(node, node.op.plain.name if node.op.plain else "")
    if node.type.startswith("Logical"):
        del form.attrs["T"]
    return form._replace(inputs={0: node.inputs[0]}) if node.op.plain else form


def _with_indices(attribute: str, input_name: str, type_name: str) -> Callable[[Node], Form | None]:
    """For an op whose integer attribute is an input in TensorFlow."""

    def form(node: Node) -> Form | None:
        value = node.attrs[attribute]
        if value is None or node.attrs.get("inverse"):
            return None
        return _form(node, extra={input_name: value}, **{type_name: _index_type(value)})

    return form


def _reduction(node: Node) -> Form | None:
    axis, rank = node.attrs["axis"], node.inputs[0].ndim
    if axis is None and rank is None:
        return None
    axis = tuple(range(rank or 0)) if axis is None else axis
    form = _form(node, "", {"reduction_indices": axis}, keep_dims=node.attrs["keepdims"])
    form.attrs["Tidx"] = _index_type(axis)
    if node.inputs[0].dtype in BOOLS:
        del form.attrs["T"]
    return form


def _variable(node: Node) -> Form:
    output = node.outputs[0]
    attrs = {"container": "", "dtype": output.dtype, "shape": output.shape, "shared_name": ""}
    return Form(node.type, {}, attrs)


def _beside(variable_name: str) -> dict[str, Any]:
    return {"_class": [f"loc:@{variable_name.partition(':')[0]}"]}


def _identity(node: Node) -> Form:
    source = node.inputs[0].op
    return _form(node, **_beside(source.name) if source.type == "VariableV2" else {})


def _read(node: Node) -> Form:
    slot = node.attrs["slot"]
    if node.graph.is_function:
        return Form(node.type, {0: slot}, {"dtype": slot.dtype})
    return Form("Identity", {0: slot}, {"T": slot.dtype})


def _assignment(node: Node) -> Form:
    slot, is_plain = node.attrs["slot"], node.type == "Assign"
    attrs = {"T": slot.dtype, "use_locking": is_plain} | _beside(slot.name)
    attrs |= {"validate_shape": slot.dims is not None} if is_plain else {}
    return Form(node.type, {0: slot, 1: node.inputs[0]}, attrs)


def _split(node: Node) -> Form:
    x, attrs = node.inputs[0], node.attrs
    common = {"T": x.dtype, "num_split": len(node.outputs)}
    if attrs["sizes"] is None:
        return Form("Split", {"split_dim": attrs["axis"], 0: x}, common)
    inputs = {0: x, "size_splits": attrs["sizes"], "split_dim": attrs["axis"]}
    return Form("SplitV", inputs, common | {"Tlen": _index_type(attrs["sizes"])})


def _strided_slice(node: Node) -> Form | None:
    if node.attrs["bounds"] is not None:
        return None
    rows, masks = [], dict.fromkeys(SLICE_MASKS, 0)
    for place, item in enumerate(node.attrs["key"]):
        if isinstance(item, slice):
            rows.append((item.start or 0, item.stop or 0, item.step or 1))
            flags = item.start is None, item.stop is None, False, False, False
        else:
            is_index = isinstance(item, int)
            rows.append((item, item + 1, 1) if is_index else (0, 0, 1))
            flags = False, False, item is ..., item is None, is_index
        for mask, flag in zip(SLICE_MASKS, flags, strict=True):
            masks[mask] |= flag << place
    if any(abs(number) >= 2**31 for row in rows for number in row):
        return None
    bounds = {name: [row[n] for row in rows] for n, name in enumerate(["begin", "end", "strides"])}
    return _form(node, "", bounds, Index=int32, **masks)


def _windowed(node: Node) -> Form | None:
    """A convolution or a pooling over two axes."""
    attrs = node.attrs
    is_convolution = "window" not in attrs
    is_plain = is_convolution or set(attrs["dilations"]) == {1}
    if len(attrs["strides"]) != 2 or not isinstance(attrs["padding"], str) or not is_plain:
        return None
    other = {"dilations": attrs["dilations"]} if is_convolution else {"ksize": attrs["window"]}
    sizes = {key: [1, *value, 1] for key, value in {"strides": attrs["strides"], **other}.items()}
    type = "Conv2D" if is_convolution else node.type
    return _form(node, type, padding=attrs["padding"], data_format="NHWC", **sizes)


def _matmul(node: Node) -> Form | None:
    a, b = node.attrs["transpose_a"], node.attrs["transpose_b"]
    if all(x.ndim == 2 for x in node.inputs):
        return _form(node, transpose_a=a, transpose_b=b)
    is_real = not node.inputs[0].dtype.is_complex
    return _form(node, "BatchMatMulV2", adj_x=a, adj_y=b) if is_real else None


def _along_last_axis(node: Node) -> Form | None:
    return _form(node) if node.attrs["axis"] in (-1, (node.inputs[0].ndim or 0) - 1) else None


def _gather(node: Node) -> Form:
    axis = node.attrs["axis"]
    params, indices = node.inputs
    attrs = {"Tparams": params.dtype, "Tindices": indices.dtype, "Taxis": _index_type(axis)}
    inputs = {0: params, 1: indices, "axis": axis}
    return Form(node.type, inputs, attrs | {"batch_dims": node.attrs["batch_dims"]})


def _shaped(node: Node) -> Form:
    attrs = {"dtype": node.outputs[0].dtype, "shape": node.outputs[0].shape}
    return Form(node.type, dict(enumerate(node.inputs)), attrs)


def _position(node: Node) -> Form:
    axis = node.attrs["axis"]
    attrs = {"Tidx": _index_type(axis), "output_type": node.attrs["dtype"]}
    return _form(node, "", {"dimension": axis}, **attrs)


def _fill(node: Node) -> Form:
    dims, value = node.attrs["shape"], node.inputs[0]
    return Form(
        "Fill", {"dims": dims, 0: value}, {"T": value.dtype, "index_type": _index_type(dims)}
    )


def _squeeze(node: Node) -> Form | None:
    axis = node.attrs["axis"]
    axes = [] if axis is None else [axis] if isinstance(axis, int) else axis
    return None if node.late or axis == () else _form(node, squeeze_dims=list(axes))


_FORMS: dict[str, Callable[[Node], Form | None]] = {
    **dict.fromkeys(ELEMENTWISE, _elementwise),
    **dict.fromkeys(REDUCTIONS, _reduction),
    **dict.fromkeys(["Assign", "AssignAdd", "AssignSub"], _assignment),
    **dict.fromkeys(["Conv", "Conv2D", "MaxPool", "AvgPool"], _windowed),
    **dict.fromkeys(["Softmax", "LogSoftmax"], _along_last_axis),
    **dict.fromkeys(["ArgMax", "ArgMin"], _position),
    **dict.fromkeys(["Placeholder", "PlaceholderWithDefault"], _shaped),
    **dict.fromkeys(["StopGradient", "Rank"], _form),
    **dict.fromkeys(["Shape", "Size"], lambda n: _form(n, out_type=n.attrs["dtype"])),
    "BroadcastTo": _with_indices("shape", "shape", "Tidx"),
    "Cast": lambda n: Form(
        "Cast", {0: n.inputs[0]}, {"SrcT": n.inputs[0].dtype, "DstT": n.attrs["dtype"]}
    ),
    "ConcatV2": lambda n: _form(
        n, "", {"axis": n.attrs["axis"]}, N=len(n.inputs), Tidx=_index_type(n.attrs["axis"])
    ),
    "Const": lambda n: Form("Const", {}, {"dtype": OF_NUMPY[n.attrs["value"].dtype], **n.attrs}),
    "EnsureShape": lambda n: _form(n, shape=n.outputs[0].shape),
    "ExpandDims": _with_indices("axis", "dim", "Tdim"),
    "Fill": _fill,
    "GatherV2": _gather,
    "Identity": _identity,
    "MatMul": _matmul,
    "NoOp": lambda n: Form("NoOp", {}, {}),
    "Pack": lambda n: _form(n, N=len(n.inputs), axis=n.attrs["axis"]),
    "ReadVariableOp": _read,
    "Reshape": _with_indices("shape", "shape", "Tshape"),
    "ReverseV2": _with_indices("axis", "axis", "Tidx"),
    "SelectV2": lambda n: _form(n, T=n.outputs[0].dtype),
    "Split": _split,
    "Squeeze": _squeeze,
    "StridedSlice": _strided_slice,
    "Tile": _with_indices("multiples", "multiples", "Tmultiples"),
    "Transpose": _with_indices("perm", "perm", "Tperm"),
    "Unpack": lambda n: _form(n, num=len(n.outputs), axis=n.attrs["axis"]),
    "VariableV2": _variable,
}


def form_of(node: Node) -> Form | None:
    """How TensorFlow would write the node, or None if it has no such node."""
    name = node.op.plain.name if node.op.plain else node.type
    is_variant = name in ELEMENTWISE and bool(node.attrs) and not node.op.plain
    return _FORMS[name](node) if name in _FORMS and not is_variant else None
