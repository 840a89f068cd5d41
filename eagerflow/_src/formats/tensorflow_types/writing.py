"""The forms of the nodes that TensorFlow spells differently."""

from __future__ import annotations

from typing import Any

from eagerflow._src.core.dtypes import OF_NUMPY
from eagerflow._src.core.graph import Node
from eagerflow._src.formats.tensorflow_types.rows import Form, form

SLICE_MASKS = ("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask")


def reduction(node: Node) -> Form | None:
    axis, (x,) = node.attrs["axis"], node.inputs
    if axis is None and x.ndim is None:
        return None
    axis = tuple(range(x.ndim or 0)) if axis is None else axis
    return form(node, {"reduction_indices": axis}, keep_dims=node.attrs["keepdims"])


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
        return None if node.graph.is_function else Form({0: slot}, {})
    source = node.inputs[0].op
    return form(node, **_beside(source.name) if source.type == "VariableV2" else {})


def read(node: Node) -> Form | None:
    slot = node.attrs["slot"]
    return Form({0: slot}, {"dtype": slot.dtype}) if node.graph.is_function else None


def assignment(node: Node) -> Form:
    slot, is_plain = node.attrs["slot"], node.type == "Assign"
    attrs = {"use_locking": is_plain} | _beside(slot.name)
    attrs |= {"validate_shape": slot.dims is not None} if is_plain else {}
    return Form({0: slot, 1: node.inputs[0]}, attrs)


def cast(node: Node) -> Form:
    return form(node, DstT=node.attrs["dtype"])


def concatenation(node: Node) -> Form | None:
    return form(node, {"axis": node.attrs["axis"]}) if len(node.inputs) > 1 else None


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
    return form(node, extra, num_split=len(node.outputs))


def slice_parts(key: tuple[Any, ...]) -> tuple[dict[str, list[Any]], dict[str, int]]:
    """The vectors and the masks that spell an index."""
    rows, masks = [], dict.fromkeys(SLICE_MASKS, 0)
    for place, item in enumerate(key):
        if isinstance(item, slice):
            parts = zip((item.start, item.stop, item.step), (0, 0, 1), strict=True)
            rows.append([default if part is None else part for part, default in parts])
            flags = item.start is None, item.stop is None, False, False, False
        else:
            is_index = item is not None and item is not ...
            rows.append([item, item + 1, 1] if is_index else [0, 0, 1])
            flags = False, False, item is ..., item is None, is_index
        for mask, flag in zip(SLICE_MASKS, flags, strict=True):
            masks[mask] |= flag << place
    names = enumerate(["begin", "end", "strides"])
    return {name: [row[n] for row in rows] for n, name in names}, masks


def strided_slice(node: Node) -> Form | None:
    if node.attrs["bounds"] is not None:
        return None
    vectors, masks = slice_parts(node.attrs["key"])
    return form(node, vectors, **masks)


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
    return form(node, {"axis": node.attrs["axis"]}, batch_dims=node.attrs["batch_dims"])


def fill(node: Node) -> Form:
    return Form({"dims": node.attrs["shape"], 0: node.inputs[0]}, {})


def padding(node: Node) -> Form | None:
    x, value = node.inputs
    return None if x.dims == () else Form({0: x, "paddings": node.attrs["paddings"], 1: value}, {})


def one_hot(node: Node) -> Form | None:
    indices, on, off = node.inputs
    inputs = {0: indices, "depth": node.attrs["depth"], 1: on, 2: off}
    return Form(inputs, {"axis": node.attrs["axis"]}) if node.attrs["axis"] >= -1 else None


def scan(node: Node) -> Form | None:
    if not isinstance(axis := node.attrs["axis"], int):
        return None
    flags = {name: node.attrs[name] for name in ("exclusive", "reverse")}
    return form(node, {"axis": axis}, **flags)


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
