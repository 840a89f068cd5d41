"""Our ops that are not one of TensorFlow's types, in terms of those that are.

A rewrite takes an op's inputs and attributes, and applies simpler ops: public functions, which are
written in turn, or `raw` types. It keeps the value, but need not have the op's gradient.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from eagerflow._src.core import nest
from eagerflow._src.core.dispatch import apply
from eagerflow._src.core.graph import Node
from eagerflow._src.core.op import Effect
from eagerflow._src.core.variable import ASSIGN, read_slot, write_slot
from eagerflow._src.formats.portable.scopes import NoFormError
from eagerflow._src.formats.rewrites import arrays, images, layers, maths, text
from eagerflow._src.formats.rewrites.foreign import FOREIGN, REWRITES
from eagerflow._src.ops.arrays.conversion import cast


def is_better_rewritten(node: Node) -> bool:
    """Its plain form would lose accuracy in TensorFlow, or be slow."""
    if node.type == "Conv":
        return layers.is_depthwise(node.inputs[1].dims, node.inputs[0].dims, node.attrs["strides"])
    return node.op.plain is not None


def rewritten(node: Node, stand_ins: Mapping[Any, Any]) -> Any:
    """The node's outputs, from these tensors in place of its operands."""
    inputs = [stand_ins[tensor] for tensor in node.inputs]
    attrs = node.attrs | {name: stand_ins[node.attrs[name]] for name in node.late}
    if node.effect is Effect.UPDATE and node.op.pure is not None:
        slot = attrs.pop("slot")
        return write_slot(ASSIGN, slot, apply(node.op.pure, read_slot(slot), *inputs, **attrs))
    if node.op.identifier not in REWRITES:
        raise NoFormError
    results = [
        x for x in nest.flatten(REWRITES[node.op.identifier](*inputs, **attrs)) if x is not None
    ]
    return [cast(x, output.dtype) for x, output in zip(results, node.outputs, strict=True)]
