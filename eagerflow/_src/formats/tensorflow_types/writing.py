"""The forms of the nodes that TensorFlow spells differently."""

from __future__ import annotations

from typing import Any

from eagerflow._src.core.dtypes import OF_NUMPY, int32
from eagerflow._src.core.graph import Node
from eagerflow._src.formats.tensorflow_types.rows import Form, form, index_type

SLICE_MASKS = ("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask")


def logical(node: Node) -> Form:
    return Form(dict(enumerate(node.inputs)), {})


def reduction(node: Node) -> Form | None:
    axis, (x,) = node.attrs["axis"], node.inputs
    if axis is None and x.ndim is None:
        return None
    axis = tuple(range(x.ndim or 0)) if axis is None else axis
    attrs = {"keep_dims": node.attrs["keepdims"], "Tidx": index_type(axis)}
    return Form(
        {0: x, "reduction_indices": axis}, attrs | ({} if x.dtype.is_bool else {"T": x.dtype})
    )


def constant(node: Node) -> Form:
    return Form({}, {"dtype": OF_NUMPY[node.attrs["value"].dtype], **node.attrs})


def shaped(node: Node) -> Form:
    attrs = {"dtype": node.outputs[0].dtype, "shape": node.outputs[0].shape}
    return Form(dict(enumerate(node.inputs)), attrs)


def variable(node: Node) -> Form:
    return Form({}, shaped(node).attrs | {"container": "", "shared_name": ""})


def _beside(variable_name: str) -> dict[str, Any]:
    return {"_class": [f"loc:@{variable_name.partition(':')[0]}"]}


def identity(node: Node) -> Form | None:
    """Also a read of a session's variable."""
    if slot := node.attrs.get("slot"):
        return None if node.graph.is_function else Form({0: slot}, {"T": slot.dtype})
    source = node.inputs[0].op
    return form(node, **_beside(source.name) if source.type == "VariableV2" else {})


def read(node: Node) -> Form | None:
    slot = node.attrs["slot"]
    return Form({0: slot}, {"dtype": slot.dtype}) if node.graph.is_function else None


def assignment(node: Node) -> Form:
    slot, is_plain = node.attrs["slot"], node.type == "Assign"
    attrs = {"T": slot.dtype, "use_locking": is_plain} | _beside(slot.name)
    attrs |= {"validate_shape": slot.dims is not None} if is_plain else {}
    return Form({0: slot, 1: node.inputs[0]}, attrs)


def cast(node: Node) -> Form:
    return Form({0: node.inputs[0]}, {"SrcT": node.inputs[0].dtype, "DstT": node.attrs["dtype"]})


def concatenation(node: Node) -> Form:
    axis = node.attrs["axis"]
    return form(node, {"axis": axis}, N=len(node.inputs), Tidx=index_type(axis))


def even_split(node: Node) -> Form | None:
    x, attrs = node.inputs[0], form(node, num_split=len(node.outputs)).attrs
    return (
        Form({"split_dim": node.attrs["axis"], 0: x}, attrs)
        if node.attrs["sizes"] is None
        else None
    )


def uneven_split(node: Node) -> Form | None:
    if (sizes := node.attrs["sizes"]) is None:
        return None
    extra = {"size_splits": sizes, "split_dim": node.attrs["axis"]}
    return form(node, extra, num_split=len(node.outputs), Tlen=index_type(sizes))


def strided_slice(node: Node) -> Form | None:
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
    return form(node, bounds, Index=int32, **masks)


def windowed(node: Node) -> Form | None:
    """A convolution or a pooling over two axes."""
    attrs = node.attrs
    is_convolution = "window" not in attrs
    is_plain = is_convolution or set(attrs["dilations"]) == {1}
    if len(attrs["strides"]) != 2 or not isinstance(attrs["padding"], str) or not is_plain:
        return None
    other = {"dilations": attrs["dilations"]} if is_convolution else {"ksize": attrs["window"]}
    sizes = {key: [1, *value, 1] for key, value in {"strides": attrs["strides"], **other}.items()}
    return form(node, padding=attrs["padding"], data_format="NHWC", **sizes)


def gather(node: Node) -> Form:
    axis = node.attrs["axis"]
    params, indices = node.inputs
    attrs = {"Tparams": params.dtype, "Tindices": indices.dtype, "Taxis": index_type(axis)}
    inputs = {0: params, 1: indices, "axis": axis}
    return Form(inputs, attrs | {"batch_dims": node.attrs["batch_dims"]})


def fill(node: Node) -> Form:
    dims, value = node.attrs["shape"], node.inputs[0]
    return Form({"dims": dims, 0: value}, {"T": value.dtype, "index_type": index_type(dims)})


def squeeze(node: Node) -> Form | None:
    axis = node.attrs["axis"]
    axes = [] if axis is None else [axis] if isinstance(axis, int) else axis
    return None if node.late or axis == () else form(node, squeeze_dims=list(axes))


def matmul(node: Node) -> Form | None:
    return form(node, **node.attrs) if all(x.ndim == 2 for x in node.inputs) else None


def batch_matmul(node: Node) -> Form | None:
    if matmul(node) or node.inputs[0].dtype.is_complex:
        return None
    return form(node, adj_x=node.attrs["transpose_a"], adj_y=node.attrs["transpose_b"])


def is_along_last_axis(node: Node) -> bool:
    return node.attrs["axis"] in (-1, (node.inputs[0].ndim or 0) - 1)
