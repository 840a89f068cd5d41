"""The op record: everything that eagerflow knows about one operation."""

from __future__ import annotations

import enum
import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

from eagerflow._src.core.dtypes import DType
from eagerflow._src.core.errors import DTypeError
from eagerflow._src.core.shapes import Dims

Rule = Callable[..., Any]
SMALL = 512  # Elements under which calling native code costs more than any simple NumPy call.
LARGE = 1 << 14  # Elements from which threads and vector code beat one simple NumPy call.


class Typed(Protocol):
    """What shape inference may ask of an input."""

    @property
    def dims(self) -> Dims: ...

    @property
    def dtype(self) -> DType: ...


class Spec(NamedTuple):
    """The shape and dtype of an op's output."""

    dims: Dims
    dtype: DType


class Effect(enum.Enum):
    """What an op does besides computing its outputs."""

    NONE = enum.auto()
    READ = enum.auto()  # Yields the value of the variable in its `slot` attribute.
    WRITE = enum.auto()  # Its result becomes the value of `slot`.
    UPDATE = enum.auto()  # As WRITE, and `impl` gets the current value as its first input.
    CHECK = enum.auto()  # May raise, so it runs even when its result is unused.
    BODIES = enum.auto()  # Control flow whose bodies use variables or make checks.
    HOST = enum.auto()  # Acts outside the graph (prints, reads a file), so it runs in order.
    CALLBACK = enum.auto()  # As HOST, and runs code that may use variables.


class Kind(enum.Flag):
    """What an attribute's value may be. Kinds combine with `|`."""

    INTS = enum.auto()  # An integer, None, or nested tuples of those.
    NUMBER = enum.auto()
    FLAG = enum.auto()  # Only its truth matters.
    TEXT = enum.auto()  # Or None.
    DTYPE = enum.auto()
    ARRAY = enum.auto()
    INDEX = enum.auto()  # A tuple that NumPy takes as a basic index.
    SLOT = enum.auto()
    BODIES = enum.auto()
    OTHER = enum.auto()  # The op checks it. It can be saved only if it is plain data.


@dataclass(frozen=True, eq=False, repr=False, slots=True)
class Op:
    """One operation. `docs/architecture.md` shows how to add one.

    Tensors are inputs; everything else is an attribute. An integer attribute (a shape, an axis)
    may be *late*: a symbolic tensor, from `as_attribute`. `impl` still gets a Python value, `infer`
    gets what is known, and `gradient` gets the tensor. The node is lowered only if the value
    follows from shapes, constants and arguments that the program is specialised for.
    """

    # TensorFlow's type name.
    name: str
    # `impl(xp, *arrays, **attrs)` gives an array, or a list for an op with several outputs. It
    # never changes its inputs. Attributes are keyword-only.
    impl: Rule
    # `infer(*inputs, **attrs)` gives a `Spec`, or a list, and raises for bad shapes and dtypes.
    # What a late attribute leaves unknown is `UNKNOWN`, or None inside a tuple.
    infer: Rule
    # One rule for all inputs, or a tuple with a rule (or None) per input. A rule asks for what it
    # needs by parameter name; see `autodiff/rules.py`.
    gradient: Rule | tuple[Rule | None, ...] | None = None
    # `lower(out, *fields, **attrs)` gives the `loops.Field` with the `Spec` `out`, or a list.
    lower: Rule | None = None
    # Without `lower`: `may_have_rule(*inputs)` says whether a back end's rule may take the op.
    may_have_rule: Rule | None = None
    # The op applied across a leading batch axis; see `ops/batch_rules.py`.
    batch: Rule | None = None
    effect: Effect = Effect.NONE
    # Each output element depends on the same element of each broadcast input.
    elementwise: bool = False
    # The dtypes that an elementwise op takes.
    dtypes: Collection[DType] = ()
    # As `impl`, but changes its first array instead of copying it. Used where that is safe.
    in_place: Rule | None = None
    # Only moves elements, so it also works on partly known integer vectors.
    rearranges: bool = False
    # Uses its input's shape and never its elements.
    reads_shape: bool = False
    # Eager mode skips `infer` unless `impl` raises. The public function must check dtypes.
    checks_itself: bool = False
    # This op is `plain` of its first input, computed more accurately from the last. The inputs run
    # from result to origin, each computed from the next.
    plain: Op | None = None
    # For control flow: applies the op again, by replaying its bodies on tensors.
    replay: Rule | None = None
    # The default name of its graph nodes, where that is not the type name.
    node_name: str = ""
    # A HOST op whose `impl` takes a device's own arrays when its inputs are there.
    takes_device_arrays: bool = False
    # For an UPDATE: the op that gives the new value.
    pure: Op | None = None
    # The kind of each attribute. A saved graph with any other is refused.
    attributes: Mapping[str, Kind] = field(default_factory=dict)
    # Tells apart ops with one type name.
    variant: str = ""
    # False for a user's op, which may have any name and cannot be saved.
    is_registered: bool = True
    # Set on first use, by `autodiff/rules.py`.
    derivative: Any = field(default=None, init=False)

    # The size of input from which a recurring eager use is quicker compiled than in NumPy.
    compiled_from: float = field(init=False)
    # NumPy gives a view, with no arithmetic to warn about and no check but its own.
    is_view: bool = field(init=False)

    def __post_init__(self) -> None:
        size: float = 0
        object.__setattr__(self, "is_view", self.rearranges and self.checks_itself)
        if self.lower is None or self.is_view:
            size = math.inf
        elif self.elementwise and self.checks_itself:
            # Functions of one value tend to cost far more per element than arithmetic does.
            size = SMALL if isinstance(self.gradient, tuple) and len(self.gradient) == 1 else LARGE
        object.__setattr__(self, "compiled_from", size)
        if self.is_registered and REGISTRY.setdefault(self.identifier, self) is not self:
            raise ValueError(f"there is an op {self.identifier} already: give this one a variant")

    def __repr__(self) -> str:
        return f"<op {self.name}>"

    @property
    def identifier(self) -> str:
        """Its name in the registry and in saved graphs. Once released, it cannot change."""
        return f"{self.name}:{self.variant}" if self.variant else self.name

    @property
    def label(self) -> str:
        """The name that errors use."""
        return self.node_name or self.name


REGISTRY: dict[str, Op] = {}  # Those of the modules loaded so far; see `registry.op_named`.


class _Unknown:
    def __repr__(self) -> str:
        return "UNKNOWN"


UNKNOWN: Any = _Unknown()


def require_dtype(allowed: Collection[DType], first: Typed, *others: Typed) -> DType:
    """The one dtype that all the inputs have."""
    dtype = first.dtype
    for other in others:
        if other.dtype is not dtype:
            raise DTypeError(
                f"dtypes differ: {dtype.name} and {other.dtype.name}. Convert one with cast()."
            )
    if dtype not in allowed:
        names = ", ".join(sorted(option.name for option in allowed))
        raise DTypeError(f"got {dtype.name}, but takes {names}.")
    return dtype


def require_index_fits(largest: int | None, dtype: DType) -> None:
    """A size or position must not wrap around in the dtype that it is given in."""
    if largest is not None and dtype.is_integer and largest > dtype.max:
        raise DTypeError(f"a size or position of {largest} does not fit in {dtype.name}.")


_AS_THEY_ARE = frozenset({int, bool, str, type(None)})


def frozen(value: Any) -> Any:
    """A hashable stand-in for attribute values, equal only where they mean the same."""
    kind = type(value)
    if kind is tuple or kind is list:
        return tuple([item if type(item) in _AS_THEY_ARE else frozen(item) for item in value])
    if kind is dict:
        if _AS_THEY_ARE.issuperset(map(type, value.values())):
            return tuple(value.items())
        return tuple([(name, frozen(item)) for name, item in value.items()])
    if kind is float:
        return value.hex()
    if kind is slice:
        return slice, value.start, value.stop, value.step
    if kind is np.ndarray:
        return value.dtype, value.shape, value.tobytes()
    return value
