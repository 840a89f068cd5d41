"""`define_op`: the public form of the op record, which checks what built-in ops are trusted on."""

from __future__ import annotations

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from eagerflow._src.core import dtypes, shapes
from eagerflow._src.core.convert import convert, convert_all
from eagerflow._src.core.dispatch import apply, apply_multiple, as_array, spec_of
from eagerflow._src.core.dtypes import as_dtype
from eagerflow._src.core.errors import InvalidArgumentError, OpError, locate
from eagerflow._src.core.op import Op, Rule, Spec, Typed
from eagerflow._src.core.source import signature_of
from eagerflow._src.core.tensor import Array
from eagerflow._src.ops import families


def _as_spec(spec: Any) -> Spec:
    dims, dtype = spec
    return Spec(None if dims is None else tuple(dims), as_dtype(dtype))


def _as_promised(result: Any, spec: Spec) -> Array:
    array = np.array(as_array(result))  # A copy, since the user's code may keep and change it.
    if array.dtype != spec.dtype.numpy or not shapes.compatible(array.shape, spec.dims):
        raise InvalidArgumentError(
            f"impl gave {array.dtype} {shapes.show(array.shape)}, but the op should give "
            f"{spec.dtype.name} {shapes.show(spec.dims)}."
        )
    return array


def _guarded(impl: Rule, infer: Rule) -> Rule:
    """`impl`, which cannot change its inputs, and has to give what `infer` says."""

    @functools.wraps(impl)
    def guarded(xp: Any, *arrays: Array, **attrs: Any) -> Any:
        specs = infer(*map(spec_of, arrays), **attrs)
        result = impl(xp, *[xp.broadcast_to(array, array.shape) for array in arrays], **attrs)
        if not isinstance(specs, list):
            return _as_promised(result, specs)
        return [_as_promised(*pair) for pair in zip(result, specs, strict=True)]

    return guarded


def _check_requests(name: str, impl: Rule, rules: Any) -> None:
    parameters = list(signature_of(impl).parameters.values())[1:]
    attributes = {p.name for p in parameters if p.kind is p.KEYWORD_ONLY}
    tensors = {p.name for p in parameters} - attributes | {"out"}
    offered = {f"{x}{view}" for x in tensors for view in ("", "_shape", "_dtype")}
    offered |= attributes | {"g", "needed", "attrs"}
    for rule in filter(None, rules if isinstance(rules, tuple) else [rules]):
        if unknown := set(signature_of(rule).parameters) - offered:
            raise TypeError(
                f"{name}: a gradient asks for {sorted(unknown)}, but can have {sorted(offered)}"
            )


def define_op(
    name: str,
    impl: Rule,
    *,
    infer: Rule | None = None,
    gradient: Rule | tuple[Rule | None, ...] | None = None,
    lower: Rule | None = None,
    batch: Rule | None = None,
) -> Callable[..., Any]:
    """A function that applies a new op to tensors, with its attributes as keywords.

    `impl(xp, *arrays, **attributes)` computes it with the array module `xp`. Without `infer` the op
    is elementwise, on floating-point inputs that broadcast: `gradient` then gives each partial
    derivative, and `lower` maps scalar expressions. The other parts are as in `core.op.Op`.
    """
    _check_requests(name, impl, gradient)
    parameters = list(signature_of(impl).parameters.values())[1:]
    defaults = {p.name: p.default for p in parameters if p.kind is p.KEYWORD_ONLY}
    defaults = {
        key: value for key, value in defaults.items() if value is not inspect.Parameter.empty
    }
    if infer is None:
        count = sum(p.kind is not p.KEYWORD_ONLY for p in parameters)
        if gradient is not None and count != (len(gradient) if isinstance(gradient, tuple) else 1):
            raise TypeError(f"{name}: an elementwise op needs a derivative for each input")
        op = families.elementwise(
            name,
            dtypes=dtypes.FLOATS,
            impl=impl,
            lower=lower,
            derivative=gradient,
            is_registered=False,
        )
    else:
        op = Op(name, impl, _normalised(infer), gradient, lower, is_registered=False)
    op = dataclasses.replace(op, impl=_guarded(impl, op.infer), batch=batch, checks_itself=True)

    def applied(*inputs: Any, **attrs: Any) -> Any:
        tensors = convert_all(inputs) if op.elementwise else list(map(convert, inputs))
        attrs = defaults | attrs
        try:
            is_multiple = isinstance(op.infer(*tensors, **attrs), list)
        except OpError as error:
            raise locate(error, name) from None
        return (apply_multiple if is_multiple else apply)(op, *tensors, **attrs)

    applied.__name__ = applied.__qualname__ = name
    return applied


def _normalised(infer: Rule) -> Rule:
    def normalised(*inputs: Typed, **attrs: Any) -> Spec | list[Spec]:
        specs = infer(*inputs, **attrs)
        return list(map(_as_spec, specs)) if isinstance(specs, list) else _as_spec(specs)

    return normalised
