"""`model.export`, `ExportArchive` and `TFSMLayer`. Keras's own build on TensorFlow's internals."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from keras.src import backend, tree
from keras.src.utils import io_utils

import eagerflow as tf
from eagerflow._src.core.variable import unwrapped
from eagerflow._src.saving.trackables import is_trackable

_OPSET = 19


def _spec(described: Any) -> tf.TensorSpec:
    from keras.src.export.export_utils import make_input_spec

    if isinstance(described, tf.TensorSpec):
        return described
    spec = make_input_spec(described)
    return tf.TensorSpec(spec.shape, spec.dtype, spec.name)


def _specs(input_signature: Any) -> Any:
    return tree.map_structure(_spec, tuple(input_signature))


def _refuse_options(options: dict[str, Any]) -> None:
    if options:
        raise ValueError(f"the export option {min(options)!r} is for another back end")


class SavedModelExportArchive:
    """Collects variables and endpoints, and writes them as a SavedModel."""

    def __init__(self) -> None:
        self.variables: list[Any] = []
        self.trainable_variables: list[Any] = []
        self.non_trainable_variables: list[Any] = []
        self._endpoints: dict[str, Any] = {}
        self._collections: dict[str, list[Any]] = {}

    def track(self, resource: Any) -> None:
        """Save the variables of a layer, a module or the like. Tables need no tracking."""
        if not getattr(resource, "built", True):
            raise ValueError("the layer has not been built; call it before exporting it")
        if not is_trackable(resource) and not isinstance(resource, tf.lookup.StaticHashTable):
            raise ValueError(f"expected a layer, a module, a variable or a table, got {resource!r}")
        if hasattr(resource, "non_trainable_variables"):
            for name in ("variables", "trainable_variables", "non_trainable_variables"):
                getattr(self, name).extend(map(unwrapped, getattr(resource, name)))
        elif is_trackable(resource):
            self._collections.setdefault("_misc_assets", []).append(resource)

    def add_endpoint(
        self, name: str, fn: Callable[..., Any], input_signature: Any = None, **kwargs: Any
    ) -> Any:
        """Without an `input_signature`, `fn` must be a `function` that has been called."""
        _refuse_options(kwargs)
        if name in self._endpoints:
            raise ValueError(f"the endpoint name {name!r} is already taken")
        if input_signature is not None:
            fn = tf.function(fn, _specs(input_signature))
        elif not hasattr(fn, "concrete_functions"):
            raise ValueError("an endpoint that is not a tf.function needs an `input_signature`")
        elif not (fn.input_signature is not None or _traces(fn)):  # type: ignore[attr-defined]
            raise ValueError(f"the function of {name!r} has never been called")
        self._endpoints[name] = fn
        return fn

    def track_and_add_endpoint(
        self, name: str, resource: Any, input_signature: Any, **kwargs: Any
    ) -> Any:
        self.track(resource)
        return self.add_endpoint(name, resource.__call__, input_signature, **kwargs)

    def add_variable_collection(self, name: str, variables: Any) -> None:
        """The loaded object gets a list of these variables under this name."""
        found = (
            list(map(unwrapped, variables)) if isinstance(variables, list | tuple | set) else [0]
        )
        if not all(isinstance(variable, tf.Variable) for variable in found):
            raise ValueError(f"expected a list, tuple or set of variables, got {variables!r:.80}")
        self._collections[name] = found

    def write_out(self, filepath: Any, options: Any = None, verbose: bool = True) -> None:
        """The first endpoint is also the default signature."""
        if not self._endpoints:
            raise ValueError("no endpoints have been set yet; call add_endpoint()")
        traces = {name: _first_trace(function) for name, function in self._endpoints.items()}
        root = _Root()
        vars(root).update(
            variables=self.variables,
            trainable_variables=self.trainable_variables,
            non_trainable_variables=self.non_trainable_variables,
            _all_variables=_variables_of(list(self._endpoints.values())),
            **self._collections,
            **self._endpoints,
        )
        default = {tf.saved_model.DEFAULT_SERVING_SIGNATURE_DEF_KEY: next(iter(traces.values()))}
        tf.saved_model.save(root, filepath, default | traces, options)
        if verbose:
            lines = [
                f"* Endpoint {n!r}\n  {t.pretty_printed_signature()}" for n, t in traces.items()
            ]
            heading = f"Saved artifact at '{filepath}'. The following endpoints are available:"
            io_utils.print_msg("\n\n".join([heading, *lines]))


class _Root:
    """The object that is saved. Unlike a module, it has no `variables` of its own."""

    def _checkpoint_children(self) -> dict[str, Any]:
        return vars(self)


def _traces(function: Any) -> list[Any]:
    """Those of a traced, a loaded or a concrete function."""
    listed = getattr(function, "concrete_functions", [function])
    return list(listed() if callable(listed) else listed)


def _first_trace(function: Any) -> Any:
    is_fixed = function.input_signature is not None
    return function.get_concrete_function() if is_fixed else _traces(function)[0]


def _variables_of(functions: Sequence[Any]) -> list[Any]:
    """Those that any of their traces reads, the trainable ones first."""
    found = {v.uid: v for each in functions for trace in _traces(each) for v in trace.variables}
    return sorted(found.values(), key=lambda variable: not variable.trainable)


def _default_save_signature(model: Any) -> Any:
    """What `saved_model.save` serves: a call on inputs like those that built the model."""
    from keras.src.export.export_utils import get_input_signature

    try:
        described = _specs(get_input_signature(model))
    except ValueError:
        warnings.warn("the model has never been called, so it has no signature", stacklevel=4)
        return None

    def unnamed(spec: tf.TensorSpec) -> tf.TensorSpec:
        return tf.TensorSpec(spec.shape, spec.dtype)

    specs = tree.map_structure(unnamed, described)

    def serving_default(inputs: Any, *others: Any) -> Any:
        return model(inputs, *others)

    return tf.function(serving_default, specs)


def _export_onnx(
    model: Any,
    filepath: Any,
    verbose: bool | None = None,
    input_signature: Any = None,
    opset_version: int | None = None,
    **kwargs: Any,
) -> None:
    from keras.src.export.export_utils import get_input_signature

    _refuse_options(kwargs)
    if opset_version not in (None, _OPSET):
        raise ValueError(f"only opset_version={_OPSET} is supported, got {opset_version}")
    specs = _specs(get_input_signature(model) if input_signature is None else input_signature)
    tf.export.to_onnx(model.__call__, filepath, specs)
    if verbose is not False:
        io_utils.print_msg(f"Saved artifact at '{filepath}'.")


def _start_reloaded_layer(
    self: Any,
    filepath: Any,
    call_endpoint: str = "serve",
    call_training_endpoint: str | None = None,
    trainable: bool = True,
    name: str | None = None,
    dtype: Any = None,
) -> None:
    from keras.src.layers import Layer

    Layer.__init__(self, trainable=trainable, name=name, dtype=dtype)
    loaded = tf.saved_model.load(filepath)

    def endpoint(key: str) -> Any:
        if not hasattr(loaded, key) and key not in loaded.signatures:
            raise ValueError(
                f"The endpoint '{key}' is neither an attribute of the SavedModel nor one of its "
                f"signatures, which are {list(loaded.signatures)}."
            )
        return getattr(loaded, key) if hasattr(loaded, key) else loaded.signatures[key]

    self.filepath, self.call_endpoint = filepath, call_endpoint
    self.call_training_endpoint = call_training_endpoint
    self.call_endpoint_fn = endpoint(call_endpoint)
    functions = [self.call_endpoint_fn]
    if call_training_endpoint:
        self.call_training_endpoint_fn = endpoint(call_training_endpoint)
        functions.append(self.call_training_endpoint_fn)
    for own in _variables_of(functions):
        label, kind = own.name.removesuffix(":0").replace("/", "_"), own.dtype.name
        weight = backend.Variable(own, own.shape, kind, own.trainable, name=label)
        weight._value = own  # The loaded functions read this one.
        self._track_variable(weight)
    self._build_at_init()


def _with_onnx(export: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(export)
    def exported(
        self: Any, filepath: Any, format: str = "tf_saved_model", *args: Any, **kwargs: Any
    ) -> Any:
        if format == "onnx":
            return _export_onnx(self, filepath, *args, **kwargs)
        return export(self, filepath, format, *args, **kwargs)

    return exported


def adapt_for_export(layer_class: Any) -> None:
    """Called as each class of layer is made, as Keras loads these two after its back end."""
    match layer_class.__module__:
        case "keras.src.export.tfsm_layer":
            layer_class.__init__ = _start_reloaded_layer
        case "keras.src.models.model":
            layer_class.export = _with_onnx(layer_class.export)
            layer_class._default_save_signature = property(_default_save_signature)
            layer_class._unsaved_functions = ("train_function", "test_function", "predict_function")
