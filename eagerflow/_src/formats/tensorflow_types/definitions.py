"""The interface of each of TensorFlow's types: its inputs, outputs and attributes.

`tools/op_definitions.py` writes them to `definitions.txt`, a line for each type in the table:

    Type | inputs | outputs | attributes | flags

An argument is `name:type`, where the type is a dtype or an attribute. `name:N*type` is a list of
`N`, and `name:*types` a list whose dtypes an attribute gives. An attribute is `name:kind`, with
`=default` if it has one. A flag `T=mask` has a bit for each dtype that TensorFlow runs on a CPU,
and `name>other` gives the name that an argument has in `raw_ops`.
"""

from __future__ import annotations

import ast
import functools
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import resources
from typing import Any

from eagerflow._src.core.dtypes import as_dtype
from eagerflow._src.core.tensor_shape import TensorShape
from eagerflow._src.formats.attributes import HandleType


@dataclass(frozen=True)
class Argument:
    name: str
    type: str
    count: str | None  # For a list: the attribute that counts it, or "" if `type` lists its dtypes.

    def length(self, attrs: Mapping[str, Any]) -> int | None:
        """How many tensors it has, if the attributes tell."""
        if self.count is None:
            return 1
        given = attrs.get(self.count or self.type)
        return given if self.count or given is None else len(given)


@dataclass(frozen=True)
class Definition:
    name: str
    inputs: tuple[Argument, ...]
    outputs: tuple[Argument, ...]
    kinds: dict[str, str]  # Of each attribute.
    defaults: dict[str, Any]
    of_inputs: frozenset[str]  # The attributes that only repeat the inputs' number and dtypes.
    kernels: dict[str, int]
    is_stateful: bool
    python_names: dict[str, str]

    def grouped(self, inputs: Sequence[Any], attrs: Mapping[str, Any]) -> list[Any]:
        """A node's inputs by argument. A type's only list takes what the other arguments leave."""
        lengths: list[Any] = [1 if a.count is None else None for a in self.inputs]
        if lengths.count(None) == 1:
            lengths[lengths.index(None)] = len(inputs) - len(lengths) + 1
        elif None in lengths:
            lengths = [argument.length(attrs) or 0 for argument in self.inputs]
        if sum(lengths) != len(inputs) or min(lengths, default=0) < 0:
            raise ValueError(f"it has {len(inputs)} inputs, for {[a.name for a in self.inputs]}")
        return _grouped(self.inputs, lengths, inputs)

    def grouped_outputs(self, outputs: Sequence[Any], attrs: Mapping[str, Any]) -> list[Any]:
        return _grouped(self.outputs, [a.length(attrs) or 0 for a in self.outputs], outputs)

    def completed(self, dtypes: Sequence[Any], attrs: Mapping[str, Any]) -> dict[str, Any]:
        """`attrs`, with those that follow from the inputs' dtypes."""
        found: dict[str, Any] = {}
        for argument, own in zip(self.inputs, self.grouped(dtypes, attrs), strict=True):
            if argument.count:
                found[argument.count] = len(own)
            if argument.type in self.kinds and (own or not argument.count):
                found.setdefault(argument.type, own[0] if argument.count else own)
        return found | dict(attrs)

    def dtypes(self, arguments: Sequence[Argument], attrs: Mapping[str, Any]) -> list[Any]:
        """Of each tensor in `inputs` or `outputs`."""
        attrs, found = self.defaults | dict(attrs), list[Any]()
        for argument in arguments:
            dtype = attrs[argument.type] if argument.type in self.kinds else _named(argument.type)
            found += dtype if argument.count == "" else [dtype] * (argument.length(attrs) or 0)
        return found

    def has_kernel(self, attribute: str, dtype: Any) -> bool:
        mask = self.kernels.get(attribute)
        return mask is None or isinstance(dtype, HandleType) or mask >> dtype.as_datatype_enum & 1


def _grouped(arguments: Sequence[Argument], lengths: list[int], items: Sequence[Any]) -> list[Any]:
    remaining = iter(items)
    return [
        next(remaining) if argument.count is None else list(itertools.islice(remaining, length))
        for argument, length in zip(arguments, lengths, strict=True)
    ]


def _named(dtype: str) -> Any:
    return HandleType[dtype] if dtype in HandleType.__members__ else as_dtype(dtype)


def _argument(text: str) -> Argument:
    name, _, rest = text.partition(":")
    count, star, type = rest.rpartition("*")
    return Argument(name, type, count if star else None)


_FROM_LITERAL: dict[str, Any] = {"type": _named, "shape": TensorShape}


@functools.cache
def _lines() -> dict[str, str]:
    text = resources.files(__package__).joinpath("definitions.txt").read_text("ascii")
    return {line.partition(" ")[0]: line for line in text.splitlines()}


@functools.cache
def definition_of(type: str) -> Definition:
    _, inputs, outputs, attributes, flags = (part.split() for part in _lines()[type].split("|"))
    arguments, kinds, defaults = tuple(map(_argument, inputs)), {}, {}
    for attribute in attributes:
        declared, has_default, literal = attribute.partition("=")
        name, kinds[name] = declared.split(":")
        if has_default:
            value = ast.literal_eval(literal)
            defaults[name] = _FROM_LITERAL.get(kinds[name], lambda same: same)(value)
    of_inputs = frozenset(
        name for a in arguments for name in (a.type, a.count or "") if name in kinds
    )
    kernels = {name: int(mask, 16) for name, _, mask in (f.partition("=") for f in flags) if mask}
    renamed = dict(flag.split(">") for flag in flags if ">" in flag)
    results = tuple(map(_argument, outputs))
    return Definition(
        type, arguments, results, kinds, defaults, of_inputs, kernels, "stateful" in flags, renamed
    )
