"""Variables whose values live in sessions."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable
from typing import Any

import eagerflow as v2
from eagerflow._src.compat.v1.graphs import (
    GraphKeys,
    add_to_collections,
    executing_eagerly_outside_functions,
    get_collection,
    group,
    outermost_graph,
)
from eagerflow._src.core import dtypes, shapes
from eagerflow._src.core.context import overridden, state
from eagerflow._src.core.dispatch import add_node, graph_for
from eagerflow._src.core.errors import OutOfRangeError
from eagerflow._src.core.graph import Node
from eagerflow._src.core.op import Effect, Kind, Op, Spec
from eagerflow._src.core.scopes import init_scope
from eagerflow._src.core.storage import UNSET, Slot
from eagerflow._src.core.tensor import Array, SymbolicTensor, Tensor
from eagerflow._src.core.tensor_shape import as_dims
from eagerflow._src.core.variable import (
    ASSIGN,
    READ,
    Variable,
    VariableAggregation,
    VariableSynchronization,
    read_slot,
)
from eagerflow._src.ops.arrays.conversion import IDENTITY, constant, placed

VARIABLE = dataclasses.replace(READ, name="VariableV2")
# It shares the variable's uid, so a gradient has nowhere further to go.
SNAPSHOT = dataclasses.replace(IDENTITY, variant="snapshot", gradient=None)
# The interpreter fills in `cell_of`, with the running session's.
IS_INITIALIZED = Op(
    "IsVariableInitialized",
    impl=lambda xp, *, variable, cell_of: xp.array(cell_of(variable).get() is not UNSET),
    infer=lambda *, variable, cell_of: Spec((), dtypes.bool_),
    effect=Effect.HOST,
    attributes={"variable": Kind.OTHER, "cell_of": Kind.OTHER},
)


class GraphVariable(Variable):
    """A variable of a session's graph. Assignments are ops, which give the new value when run."""

    def __init__(
        self,
        initial_value: Any = None,
        trainable: bool | None = None,
        collections: Iterable[str] | None = None,
        validate_shape: bool = True,
        caching_device: Any = None,
        name: str | None = None,
        *,
        dtype: Any = None,
        use_resource: bool | None = None,
        constraint: Callable[[Tensor], Tensor] | None = None,
        synchronization: VariableSynchronization = VariableSynchronization.AUTO,
        aggregation: VariableAggregation = VariableAggregation.NONE,
        shape: Any = None,
    ) -> None:
        self.graph = graph = outermost_graph()
        with (
            overridden(graph=graph, recorders=()),
            graph.control_dependencies(None),
            graph.name_scope(name or "Variable") as scope,
        ):
            value = placed(self._converted(initial_value, dtype), "initial_value")
            if validate_shape and shape is None and not shapes.is_static(value.dims):
                raise ValueError(f"the initial value's shape, {value.shape}, must be fully known")
            dims = value.dims if validate_shape and shape is None else as_dims(shape)
            slot = Slot(f"{scope[:-1]}:0", dims, value.dtype)
            self._adopt(slot, trainable, constraint, synchronization, aggregation)
            self.initial_value, self.use_resource = value, bool(use_resource)
            self.handle = graph.add(VARIABLE, (), {"slot": slot}, scope).outputs[0]
            self.initializer = graph.initializers[slot] = graph.add(ASSIGN, [value], {"slot": slot})
            self._snapshot = graph.add(SNAPSHOT, [self.handle], {}, "read").outputs[0]
            self._snapshot.uid = self.handle.uid = slot.uid
        names = [GraphKeys.GLOBAL_VARIABLES] if collections is None else list(collections)
        with graph.as_default():
            add_to_collections(names + [GraphKeys.TRAINABLE_VARIABLES] * self.trainable, self)

    @classmethod
    def around(cls, handle: Any, trainable: bool = True) -> GraphVariable:
        """The variable of an imported node. It has no initializer yet."""
        self = object.__new__(cls)
        slot, auto = handle.op.attrs["slot"], VariableSynchronization.AUTO
        self._adopt(slot, trainable, None, auto, VariableAggregation.NONE)
        self.graph, self.use_resource = handle.graph, False
        self.handle = self._snapshot = handle
        return self

    def adopt_nodes(self, initializer: Node | None, snapshot: SymbolicTensor | None) -> None:
        """Take these imported nodes as its own. Without an initializer, `load` still works."""
        if initializer is None:
            value = self.graph.placeholder(Spec(self.dims, self.dtype), f"{self.op.name}/value")
            initializer = self.graph.add(ASSIGN, [value], {"slot": self.slot})
        self.initializer = self.graph.initializers[self.slot] = initializer
        self.initial_value = initializer.inputs[0]
        self._snapshot = self.handle if snapshot is None else snapshot

    @property
    def device(self) -> str:
        return self.handle.device

    @property
    def op(self) -> Node:
        return self.handle.op

    @property
    def array(self) -> Array:
        return self.handle.array

    def read(self) -> Tensor:
        for recorder in state.recorders:
            recorder.accessed(self)
        if state.graph is not None and state.graph.is_function:
            state.graph.variables_used[self.uid] = self
            return read_slot(self.slot)
        if not self.graph.has_control_dependencies:
            return self._snapshot
        with self.graph.as_default():
            return read_slot(self.slot)

    def value(self) -> Tensor:
        """For a tape it is a new tensor, or a cache of results by their input would hide them."""
        return v2.identity(self.read()) if state.recorders else self.read()

    def read_value(self) -> Tensor:
        return v2.identity(self.read(), "read")

    def initialized_value(self) -> Tensor:
        """The value, for use in another variable's initial value."""
        return self._snapshot

    def write(
        self, op: Op, *inputs: Tensor, name: str | None = None, **attrs: Any
    ) -> SymbolicTensor:
        is_traced = state.graph is not None and state.graph.is_function
        with overridden(graph=state.graph if is_traced else self.graph):
            return add_node(op, inputs, attrs | {"slot": self.slot}, name).outputs[0]

    def eval(self, session: Any = None) -> Any:
        """The value in `session`, or in the default session."""
        return self.handle.eval(session=session)

    def load(self, value: Any, session: Any = None) -> None:
        """Set the value in `session`, or in the default session, without adding an op."""
        self.initializer.run({self.initial_value: value}, session)

    def count_up_to(self, limit: int) -> Tensor:
        """Add 1 and give the old value, or raise OutOfRangeError at `limit`."""

        def check(value: Any) -> Any:
            if value >= limit:
                raise OutOfRangeError(f"variable {self.name} has reached its limit, {limit}.")
            return value

        old = v2.numpy_function(check, [self], self.dtype)
        old.set_shape([])
        with v2.control_dependencies([self.assign(old + 1)]):
            return v2.identity(old)

    def start_from(self, array: Array) -> None:
        """Make the initializer, and so every op that runs it, assign this value instead."""
        with self.graph.name_scope(f"{self.op.name}/"), self.graph.control_dependencies(None):
            self.initial_value = value = self.graph.constant(array, "initial_value")
        value.op.position = -1  # Runs order nodes by position, and this one needs no others.
        self.initializer.inputs = (value,)

    __hash__ = object.__hash__

    def __deepcopy__(self, memo: Any) -> GraphVariable:
        return self  # It is a name in a graph; sessions hold the values.

    def __iadd__(self, other: Any) -> Any:
        return self + other

    def __isub__(self, other: Any) -> Any:
        return self - other

    def __repr__(self) -> str:
        dtype = self.dtype.name + ("" if self.use_resource else "_ref")
        return f"<tf.Variable '{self.name}' shape={self.shape} dtype={dtype}>"


def global_variables(scope: str | None = None) -> list[Any]:
    """The default graph's variables, except local ones."""
    return get_collection(GraphKeys.GLOBAL_VARIABLES, scope)


def local_variables(scope: str | None = None) -> list[Any]:
    """The default graph's local variables, such as metrics' counters."""
    return get_collection(GraphKeys.LOCAL_VARIABLES, scope)


def trainable_variables(scope: str | None = None) -> list[Any]:
    """The variables that optimizers update by default."""
    return get_collection(GraphKeys.TRAINABLE_VARIABLES, scope)


def variables_initializer(var_list: Iterable[Any], name: str = "init") -> Node | None:
    """An operation that gives these variables their initial values."""
    return group([v.initializer for v in var_list if isinstance(v, GraphVariable)], name=name)


def global_variables_initializer() -> Node | None:
    """An operation that initialises the global variables made so far."""
    return variables_initializer(global_variables())


def local_variables_initializer() -> Node | None:
    """An operation that initialises the local variables made so far."""
    return variables_initializer(local_variables())


def model_variables(scope: str | None = None) -> list[Any]:
    """The variables in the MODEL_VARIABLES collection."""
    return get_collection(GraphKeys.MODEL_VARIABLES, scope)


def moving_average_variables(scope: str | None = None) -> list[Any]:
    """The variables whose moving averages are kept."""
    return get_collection(GraphKeys.MOVING_AVERAGE_VARIABLES, scope)


def tables_initializer(name: str = "init_all_tables") -> Node | None:
    """An operation that fills the lookup tables made so far."""
    return group(get_collection(GraphKeys.TABLE_INITIALIZERS), name=name)


def initialization_check(slot: Slot, handle: SymbolicTensor) -> Tensor:
    graph = graph_for([handle])
    assert graph is not None
    return graph.add(IS_INITIALIZED, (), {"variable": slot, "cell_of": None}).outputs[0]


def is_variable_initialized(variable: Variable) -> Tensor:
    """Whether the variable has a value in the session that runs this."""
    if not isinstance(variable, GraphVariable):
        return constant(True)
    return initialization_check(variable.slot, variable.handle)


def report_uninitialized_variables(
    var_list: Iterable[Any] | None = None, name: str = "report_uninitialized_variables"
) -> Tensor:
    """The names of the variables that have no value; by default, of global and local ones."""
    variables = global_variables() + local_variables() if var_list is None else list(var_list)
    names = constant([v.name.removesuffix(":0") for v in variables], dtypes.string)
    if not variables:
        return names
    return v2.boolean_mask(names, [~is_variable_initialized(v) for v in variables], name=name)


def create_variable(initial_value: Any, collections: Iterable[str] | None, **options: Any) -> Any:
    """A variable in these collections, or an eager variable outside a session's graph."""
    if not executing_eagerly_outside_functions():
        return GraphVariable(initial_value, collections=collections, **options)
    options.pop("use_resource", None)
    with init_scope():
        return Variable(initial_value, **options)
