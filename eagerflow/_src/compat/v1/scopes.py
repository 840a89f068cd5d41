"""`variable_scope` and `get_variable`: sharing variables by name."""

from __future__ import annotations

import copy
import enum
import functools
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

from eagerflow._src.compat.v1.graphs import (
    GraphKeys,
    add_to_collection,
    executing_eagerly_outside_functions,
    get_collection,
    outermost_graph,
)
from eagerflow._src.compat.v1.variables import create_variable
from eagerflow._src.core import dtypes, shapes
from eagerflow._src.core.convert import convert
from eagerflow._src.core.scopes import init_scope, name_scope
from eagerflow._src.core.source import user_line
from eagerflow._src.core.tensor_shape import TensorShape, as_dims
from eagerflow._src.core.variable import VariableAggregation, VariableSynchronization
from eagerflow._src.ops.nn.initializers import GlorotUniform, Zeros


class _ReuseMode(enum.Enum):
    AUTO_REUSE = 1


AUTO_REUSE = _ReuseMode.AUTO_REUSE


@dataclass(eq=False)
class VariableScope:
    """The prefix and the defaults that `get_variable` uses."""

    reuse: Any = False
    name: str = ""
    initializer: Any = None
    regularizer: Any = None
    custom_getter: Any = None
    original_name_scope: str = ""
    dtype: Any = dtypes.float32
    use_resource: bool | None = None
    constraint: Any = None
    caching_device: Any = None  # A performance hint, which is ignored.
    partitioner: None = None

    def reuse_variables(self) -> None:
        self.reuse = True

    def set_initializer(self, initializer: Any) -> None:
        self.initializer = initializer

    def set_regularizer(self, regularizer: Any) -> None:
        self.regularizer = regularizer

    def set_custom_getter(self, custom_getter: Any) -> None:
        self.custom_getter = custom_getter

    def set_caching_device(self, caching_device: Any) -> None:
        self.caching_device = caching_device

    def set_dtype(self, dtype: Any) -> None:
        self.dtype = dtype

    def get_collection(self, name: str) -> list[Any]:
        return get_collection(name, self.path_of(""))

    def trainable_variables(self) -> list[Any]:
        return self.get_collection(GraphKeys.TRAINABLE_VARIABLES)

    def global_variables(self) -> list[Any]:
        return self.get_collection(GraphKeys.GLOBAL_VARIABLES)

    def local_variables(self) -> list[Any]:
        return self.get_collection(GraphKeys.LOCAL_VARIABLES)

    def path_of(self, name: str) -> str:
        return f"{self.name}/{name}" if self.name else name


class _OpenScopes(threading.local):
    def __init__(self) -> None:
        self.current = VariableScope()
        self.entries: Counter[str] = Counter()  # How often each scope has been entered.
        self.eager_store: EagerVariableStore | None = None


class _Store:
    """One graph's shared variables, with the line that made each."""

    def __init__(self) -> None:
        self.variables: dict[str, tuple[Any, Any]] = {}
        self.scopes = _OpenScopes()


def _store() -> _Store:
    stores = outermost_graph().get_collection_ref(("variable store",))  # type: ignore[arg-type]
    if not stores:
        stores.append(_Store())
    return stores[0]  # type: ignore[no-any-return]


class EagerVariableStore:
    """In eager mode, `get_variable` shares variables only inside `with store.as_default()`."""

    def __init__(self) -> None:
        self.by_name: dict[str, tuple[Any, Any]] = {}

    @contextmanager
    def as_default(self) -> Iterator[None]:
        scopes = _store().scopes
        outer, scopes.eager_store = scopes.eager_store, self
        try:
            yield
        finally:
            scopes.eager_store = outer

    def variables(self) -> list[Any]:
        return [self.by_name[name][0] for name in sorted(self.by_name)]

    def trainable_variables(self) -> list[Any]:
        return [variable for variable in self.variables() if variable.trainable]


def get_variable_scope() -> VariableScope:
    """The innermost open variable scope."""
    return _store().scopes.current


def _chained(inner: Any, outer: Any) -> Any:
    if inner is None or outer is None:
        return inner or outer
    return lambda getter, *args, **kwargs: inner(functools.partial(outer, getter), *args, **kwargs)


def _refuse_partitioner(partitioner: Any) -> None:
    if partitioner is not None:
        raise ValueError("partitioned variables are not supported; leave out the partitioner")


class variable_scope:
    """Prefixes the names that `get_variable` uses, and says whether it shares or creates.

    A scope object is re-entered as it is, outside the current nesting.
    """

    def __init__(
        self,
        name_or_scope: str | VariableScope | None,
        default_name: str | None = None,
        values: Any = None,
        initializer: Any = None,
        regularizer: Any = None,
        caching_device: Any = None,
        partitioner: Any = None,
        custom_getter: Any = None,
        reuse: Any = None,
        dtype: Any = None,
        use_resource: bool | None = None,
        constraint: Any = None,
        auxiliary_name_scope: bool = True,
    ) -> None:
        if not isinstance(name_or_scope, str | VariableScope) and not default_name:
            raise TypeError(f"a variable scope needs a name or a scope, got {name_or_scope!r}")
        if name_or_scope is None and reuse:
            raise ValueError("reuse needs a name or a scope; a default name is always new")
        _refuse_partitioner(partitioner)
        self._target, self._default_name = name_or_scope, default_name
        self._getter, self._reuse, self._names_ops = custom_getter, reuse, auxiliary_name_scope
        self._defaults = {
            "initializer": initializer,
            "regularizer": regularizer,
            "dtype": dtype,
            "use_resource": use_resource,
            "constraint": constraint,
        }
        self._entered: list[ExitStack] = []

    def __enter__(self) -> VariableScope:
        with ExitStack() as stack:
            scope = stack.enter_context(self._opened(_store().scopes))
            self._entered.append(stack.pop_all())
        return scope

    def __exit__(self, *exception: object) -> None:
        self._entered.pop().close()

    def _new_scope(self, scopes: _OpenScopes) -> tuple[VariableScope, str]:
        """The scope, and the name to give its ops."""
        if isinstance(self._target, VariableScope):
            scope, label = copy.copy(self._target), self._target.name.rpartition("/")[2]
        else:
            scope = copy.copy(scopes.current)
            label = name = str(self._default_name if self._target is None else self._target)
            number = 0
            while self._target is None and scopes.entries[scope.path_of(name)]:
                number += 1
                name = f"{label}_{number}"
            scope.name = scope.path_of(name)
        scope.reuse = self._reuse or scope.reuse
        scope.custom_getter = _chained(self._getter, scope.custom_getter)
        vars(scope).update({key: x for key, x in self._defaults.items() if x is not None})
        return scope, label

    @contextmanager
    def _opened(self, scopes: _OpenScopes) -> Iterator[VariableScope]:
        outer, (scope, label) = scopes.current, self._new_scope(scopes)
        is_reentered = isinstance(self._target, VariableScope)
        with ExitStack() as stack:
            if label and self._names_ops:
                opened = stack.enter_context(name_scope(label))
                scope.original_name_scope = scope.original_name_scope if is_reentered else opened
            scopes.entries[scope.name] += 1
            entries = scopes.entries.copy() if is_reentered else None
            scopes.current = scope
            try:
                yield scope
            finally:
                scopes.current = outer
                # Default names start again on the next entry, so that it finds the same variables.
                if entries is None:
                    prefix = f"{scope.name}/"
                    entries = Counter(
                        {k: n for k, n in scopes.entries.items() if not k.startswith(prefix)}
                    )
                scopes.entries = entries


def get_variable(
    name: str,
    shape: Any = None,
    dtype: Any = None,
    initializer: Any = None,
    regularizer: Any = None,
    trainable: bool | None = None,
    collections: Iterable[str] | None = None,
    caching_device: Any = None,
    partitioner: Any = None,
    validate_shape: bool = True,
    use_resource: bool | None = None,
    custom_getter: Any = None,
    constraint: Any = None,
    synchronization: VariableSynchronization = VariableSynchronization.AUTO,
    aggregation: VariableAggregation = VariableAggregation.NONE,
) -> Any:
    """The variable of this name in the current scope: a new one, or with `reuse` the old one.

    `caching_device` is a performance hint, and is ignored.
    """
    is_value = initializer is not None and not callable(initializer)
    if is_value and dtype is not None and (found := convert(initializer).dtype) != dtype:
        raise ValueError(f"variable {name} has a {found.name} initializer, but dtype={dtype!r}")
    scope = get_variable_scope()
    getter = custom_getter or scope.custom_getter
    return (functools.partial(getter, _shared) if getter else _shared)(
        name=scope.path_of(name),
        shape=shape,
        dtype=scope.dtype if dtype is None else dtype,
        initializer=scope.initializer if initializer is None else initializer,
        regularizer=regularizer or scope.regularizer,
        reuse=scope.reuse,
        trainable=True if trainable is None else trainable,
        collections=collections,
        caching_device=caching_device,
        partitioner=partitioner,
        validate_shape=validate_shape,
        use_resource=scope.use_resource if use_resource is None else use_resource,
        constraint=constraint or scope.constraint,
        synchronization=synchronization,
        aggregation=aggregation,
    )


def get_local_variable(name: str, *args: Any, **kwargs: Any) -> Any:
    """As `get_variable`, for a local variable, which is not trained or saved."""
    collections = [*(kwargs.pop("collections", None) or ()), GraphKeys.LOCAL_VARIABLES]
    kwargs.update(trainable=False, collections=collections)
    return get_variable(name, *args, **kwargs)


def no_regularizer(_: Any) -> None:
    """Exempts a variable from its scope's regularizer."""


def _shared(
    name: str,
    shape: Any = None,
    dtype: Any = dtypes.float32,
    initializer: Any = None,
    regularizer: Any = None,
    reuse: Any = None,
    collections: Iterable[str] | None = None,
    partitioner: Any = None,
    **options: Any,
) -> Any:
    _refuse_partitioner(partitioner)
    store, dims, dtype = _store(), as_dims(shape), dtypes.as_dtype(dtype or dtypes.float32)
    known = store.variables
    if is_eager := executing_eagerly_outside_functions():
        known, reuse = (store.scopes.eager_store or EagerVariableStore()).by_name, AUTO_REUSE
    if name in known:
        return _reused(name, *known[name], dims, dtype, reuse)
    if reuse and reuse is not AUTO_REUSE:
        raise ValueError(
            f"variable {name} does not exist, or get_variable() did not make it. "
            "To create it where needed, give its scope reuse=AUTO_REUSE."
        )
    value = _initial_value(name, dims, dtype, initializer)
    with init_scope(), name_scope(""):
        variable = create_variable(value, collections, name=name, **options)
        if regularizer is not None and not is_eager:
            with name_scope(f"{name}/Regularizer/"):
                if (loss := regularizer(variable)) is not None:
                    add_to_collection(GraphKeys.REGULARIZATION_LOSSES, loss)
    known[name] = variable, user_line()
    return variable


def _reused(name: str, variable: Any, line: Any, dims: Any, dtype: Any, reuse: Any) -> Any:
    if not reuse:
        raise ValueError(
            f"variable {name} already exists. To share it, give its scope reuse=True or "
            f"reuse=AUTO_REUSE. It was made\n  {line}"
        )
    if not shapes.compatible(dims, variable.dims) or dtype is not variable.dtype:
        raise ValueError(
            f"cannot share variable {name} as {dtype.name} {shapes.show(dims)}: it is "
            f"{variable.dtype.name} {shapes.show(variable.dims)}"
        )
    return variable


def _initial_value(name: str, dims: Any, dtype: dtypes.DType, initializer: Any) -> Any:
    if initializer is None:
        initializer = GlorotUniform() if dtype.is_floating else Zeros()
    if not callable(initializer):
        if dims is not None:
            raise ValueError(f"variable {name} has a constant initializer, so give it no shape")
        return initializer
    make: Callable[..., Any] = initializer() if isinstance(initializer, type) else initializer
    if shapes.is_static(dims):
        return lambda: make(TensorShape.of(dims).as_list(), dtype=dtype)
    if dims is None and getattr(getattr(make, "__code__", None), "co_argcount", 1) == 0:
        return make
    raise ValueError(f"the shape of new variable {name} must be known, got {shapes.show(dims)}")
