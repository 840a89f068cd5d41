"""The attributes of a node that is being imported. One that nothing reads is an error."""

from __future__ import annotations

from typing import Any

from eagerflow._src.formats.graph_def import attribute_of

# These only repeat the number and the dtypes of a node's inputs.
_OF_INPUTS = "N T U TI Index SrcT Taxis Tdim Tidx Tindices Tk Tlabels Tlen Tmultiples"
_OF_INPUTS += " Tnumsegments Tpaddings Tparams Tperm Tshape"
# So do the first two of these. The others are hints, which change no value in the listed types.
_WITHOUT_EFFECT = {
    "dtype": """AssignAddVariableOp AssignSubVariableOp AssignVariableOp Const ReadVariableOp
        IsVariableInitialized PlaceholderWithDefault ResourceGather""",
    "index_type": "Fill",
    "allowed_devices": "VarHandleOp",
    "debug_name": "VarHandleOp",
    **dict.fromkeys(["grad_a", "grad_b"], "MatMul"),
    **dict.fromkeys(["grad_x", "grad_y"], "BatchMatMul BatchMatMulV2"),
    "message": "PreventGradient",
    "use_cudnn_on_gpu": "Conv2D Conv2DBackpropInput",
    "use_locking": "Assign AssignAdd AssignSub",
    "validate_indices": "Gather ResourceGather",
}
_REQUIRED: Any = object()


class Attributes:
    """A name that starts with an underscore is a note, and no part of the op's definition."""

    def __init__(self, node_def: Any, producer: int) -> None:
        self._node_def, self.producer = node_def, producer
        self._unread = {name for name in node_def.attr if not name.startswith("_")}

    def get(self, name: str, default: Any = None) -> Any:
        self._unread.discard(name)
        if name in self._node_def.attr:
            return attribute_of(self._node_def.attr[name])
        if default is _REQUIRED:
            raise ValueError(f"it lacks the attribute {name!r}")
        return default

    def __getitem__(self, name: str) -> Any:
        return self.get(name, _REQUIRED)

    def one_of(self, name: str, *supported: Any) -> Any:
        """The first is the default."""
        if (value := self.get(name, supported[0])) not in supported:
            raise ValueError(f"{name}={value!r} is not supported, only {list(supported)}")
        return value

    def require_all_read(self) -> None:
        for name in sorted(self._unread.difference(_OF_INPUTS.split())):
            if self._node_def.op not in _WITHOUT_EFFECT.get(name, "").split():
                raise ValueError(f"its attribute {name!r} is not supported")
