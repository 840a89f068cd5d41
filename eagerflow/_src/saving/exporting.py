"""`saved_model.save`: finds an object's variables, traced functions and signatures."""

from __future__ import annotations

import inspect
import os
import warnings
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from eagerflow._src.core import nest
from eagerflow._src.core.context import state
from eagerflow._src.core.errors import UnimplementedError, locate
from eagerflow._src.core.tensor import Tensor
from eagerflow._src.core.tensor_spec import TensorSpec
from eagerflow._src.core.variable import Variable
from eagerflow._src.saving.loaded import LoadedFunction
from eagerflow._src.saving.model_files import DEFAULT_SERVING_SIGNATURE_DEF_KEY, write_model
from eagerflow._src.saving.model_writing import ModelWriter, Served
from eagerflow._src.saving.restoring import catch_up
from eagerflow._src.saving.serving import warn_of_lacking
from eagerflow._src.saving.structures import encoded
from eagerflow._src.saving.trackables import Tracked, is_trackable, members, track
from eagerflow._src.tracing.concrete import ConcreteFunction
from eagerflow._src.tracing.function import Function, as_function


class UntrackedError(AssertionError, ValueError):
    """A function uses a variable that the saved object does not lead to."""


class SaveOptions:
    """Options for saving. The device is a performance hint. Custom gradients are always saved."""

    def __init__(
        self,
        *,
        experimental_io_device: str | None = None,
        experimental_custom_gradients: Any = True,
        namespace_whitelist: Any = None,
        save_debug_info: bool = False,
    ) -> None:
        if save_debug_info:
            raise locate(UnimplementedError("save_debug_info is not supported."))
        self.namespace_whitelist = list(namespace_whitelist or ())  # No op here has a namespace.
        self.experimental_io_device = experimental_io_device
        self.experimental_custom_gradients = experimental_custom_gradients


def _is_function(value: Any) -> bool:
    return isinstance(as_function(value) or value, Function | LoadedFunction | ConcreteFunction)


def _members_and_methods(value: Any) -> dict[Any, Any]:
    found = dict(members(value))
    for name in dir(type(value)) if is_trackable(value) else ():
        if isinstance(inspect.getattr_static(value, name, None), Function):
            found[name] = getattr(value, name)
    unsaved = getattr(type(value), "_unsaved_functions", ())  # Such as a model's training step.
    return {name: as_function(x) or x for name, x in found.items() if name not in unsaved}


def _traces(function: Any) -> list[ConcreteFunction]:
    """The traces to save. Each is asked for again, in case what it read has changed since."""
    function = as_function(function) or function
    if not isinstance(function, Function):
        return function.concrete_functions if isinstance(function, LoadedFunction) else [function]
    if function.input_signature is not None:
        return [function.get_concrete_function()]
    traces = []
    for trace in function.concrete_functions():
        args, kwargs = trace.structured_input_signature
        try:
            encoded((args, kwargs))
        except UnimplementedError as error:
            warnings.warn(f"a trace of {function.name} is left out: {error}", stacklevel=4)
        else:
            traces.append(function.get_concrete_function(*args, **kwargs))
    return list(dict.fromkeys(traces))


def _signature(key: str, function: Any) -> Served:
    has_one_form = as_function(function) is None or function.input_signature is not None
    if not _is_function(function) or not has_one_form or len(traces := _traces(function)) != 1:
        raise ValueError(
            f"signature {key!r} must be a concrete function or have an input_signature"
        )
    (trace,), specs = traces, dict[str, TensorSpec]()
    for spec in nest.flatten(trace.structured_input_signature, expand_composites=True):
        if isinstance(spec, TensorSpec):
            name, repeats = spec.name or "input", 0
            while name in specs:
                name = f"{spec.name or 'input'}_{(repeats := repeats + 1)}"
            specs[name] = TensorSpec(spec.dims, spec.dtype, name)

    results = trace.structured_outputs
    if not isinstance(results, Mapping):
        listed = results if isinstance(results, list | tuple) else [results] * (results is not None)
        names = getattr(results, "_fields", [f"output_{n}" for n in range(len(listed))])
        results = dict(zip(names, listed, strict=True))
    if not all(isinstance(n, str) and isinstance(t, Tensor) for n, t in results.items()):
        raise ValueError(f"signature {key!r} must give a tensor, or a flat structure of them")
    return Served(trace, specs, dict(results))


def _signatures(root: Any, given: Any) -> dict[str, Served]:
    if given is None and isinstance(getattr(root, "signatures", None), Mapping):
        given = root.signatures
    if given is None and hasattr(type(root), "_default_save_signature"):
        given = root._default_save_signature
    if given is None:  # An object's only trace is its default signature, if it is fit to be one.
        functions = filter(_is_function, _members_and_methods(root).values())
        traces = [trace for function in functions for trace in _traces(function)]
        with suppress(ValueError):
            return _signatures(root, traces[0] if len(traces) == 1 else {})
        return {}
    named = given if isinstance(given, Mapping) else {DEFAULT_SERVING_SIGNATURE_DEF_KEY: given}
    return {key: _signature(key, function) for key, function in named.items()}


def _objects(root: Any) -> list[Tracked]:
    def members_of(value: Any) -> dict[Any, Any]:
        found = _members_and_methods(value)
        return {n: member for n, member in found.items() if value is not root or n != "signatures"}

    return track(root, None, members_of, lambda value: is_trackable(value) or _is_function(value))


def save(obj: Any, export_dir: Any, signatures: Any = None, options: Any = None) -> None:
    """Write a module with its variables and the traces of its functions, in TensorFlow's format.

    A function needs an `input_signature`, or to have been called. `signatures` is a function, or a
    dictionary of them.
    """
    if state.graph is not None:
        raise locate(UnimplementedError("a model cannot be saved while a graph is being built."))
    if not is_trackable(obj):
        raise ValueError(f"only a module or the like can be saved, got {obj!r:.80}")
    served, traces = _signatures(obj, signatures), dict[Any, list[ConcreteFunction]]()
    while True:  # Tracing can make variables and further modules.
        objects = _objects(obj)
        new = [value for value, _, _ in objects if _is_function(value) and value not in traces]
        if not new:
            break
        traces |= {function: _traces(function) for function in new}
    catch_up()
    tracked = {value.slot for value, _, _ in objects if isinstance(value, Variable)}
    saved = [trace for each in traces.values() for trace in each]
    for trace in [*[signature.trace for signature in served.values()], *saved]:
        for variable in trace.variables:
            if variable.slot not in tracked:
                raise UntrackedError(
                    f"{trace.name} uses the variable {variable.name}, which is not an attribute "
                    "of the saved object or of anything in it. Make it one."
                )
    writer = ModelWriter(objects, traces, served)
    write_model(os.fsdecode(export_dir), [writer.meta_graph], writer.arrays, writer.assets)
    warn_of_lacking(writer.library.lacking)
