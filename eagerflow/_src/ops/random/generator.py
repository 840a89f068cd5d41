"""`Generator`: a stream of draws whose state is a variable, so that checkpoints hold it."""

from __future__ import annotations

import operator
import secrets
from typing import Any, Self

import numpy as np

from eagerflow._src.core import dtypes, shapes
from eagerflow._src.core.convert import convert, integer_tensor
from eagerflow._src.core.dtypes import as_dtype
from eagerflow._src.core.module import Module
from eagerflow._src.core.scopes import init_scope
from eagerflow._src.core.storage import UNSET
from eagerflow._src.core.tensor import Array, Tensor, TensorLike
from eagerflow._src.core.variable import Variable, write_slot
from eagerflow._src.ops.arrays.conversion import cast
from eagerflow._src.ops.arrays.creation import zero_of
from eagerflow._src.ops.arrays.joining import concat, unstack
from eagerflow._src.ops.arrays.variable_updates import ASSIGN_ADD
from eagerflow._src.ops.random.bits import GAMMA, NORMAL, TRUNCATED_NORMAL
from eagerflow._src.ops.random.distributions import counts_from
from eagerflow._src.ops.random.draws import scaled_draw, uniform_from
from eagerflow._src.ops.random.stateless import Algorithm, algorithm_of, folded
from eagerflow._src.ops.random.streams import for_this_replica, reseed_if_untouched


def _state_size(alg: Any) -> int:
    return 2 if algorithm_of(alg) is Algorithm.THREEFRY else 3


def create_rng_state(seed: Any, alg: Any) -> Array:
    """The state that a seed, an integer or a vector of them, starts a generator in."""
    size, words = _state_size(alg), np.asarray(seed, object).tolist()
    if not isinstance(words, list):
        words = [operator.index(words) >> (64 * n) for n in range(size)]
    padded = [0] * (size - len(words)) + words[:size]
    return np.array([operator.index(word) % 2**64 for word in padded], np.uint64).view(np.int64)


def _joined(key: TensorLike, counter: TensorLike) -> Tensor:
    return concat([cast(counter, dtypes.int64), [cast(key, dtypes.int64)]], 0)


class Generator(Module):
    """Draws that depend only on its own state. Each call advances that, in a `function` too.

    `alg` decides the size of the state, as in TensorFlow, and nothing else.
    """

    def __init__(
        self, copy_from: Generator | None = None, state: Any = None, alg: Any = None
    ) -> None:
        super().__init__()
        if copy_from is not None:
            state, alg = convert(copy_from.state), copy_from.algorithm
        if state is None:
            raise ValueError("make a Generator with from_seed or from_non_deterministic_state")
        self._alg = Algorithm.PHILOX if alg is None else algorithm_of(alg)
        if not isinstance(state, Variable):
            words = cast(integer_tensor(state), dtypes.int64)
            state = Variable(words, trainable=False, name="StateVar")
        shapes.merge(state.dims, (_state_size(alg),))
        self._state_var = state  # The name that TensorFlow's checkpoints use.

    @classmethod
    def from_state(cls, state: Any, alg: Any) -> Self:
        """A generator that goes on from a `state`."""
        return cls(state=state, alg=alg)

    @classmethod
    def from_seed(cls, seed: Any, alg: Any = None) -> Self:
        """A generator whose draws are the same for the same seed."""
        return cls(state=create_rng_state(seed, alg), alg=alg)

    @classmethod
    def from_non_deterministic_state(cls, alg: Any = None) -> Self:
        """A generator seeded by the operating system, and again in each forked child."""
        generator = cls.from_seed(secrets.randbits(192), alg)
        if generator.state.slot.cell.array is not UNSET:  # Else each session has its value.
            reseed_if_untouched(generator.state.slot, slice(1, None))  # Draws change word 0.
        return generator

    @classmethod
    def from_key_counter(cls, key: TensorLike, counter: TensorLike, alg: Any) -> Self:
        """A generator whose state is the vector `counter` followed by the scalar `key`."""
        return cls(state=_joined(key, counter), alg=alg)

    @property
    def state(self) -> Variable:
        return self._state_var  # type: ignore[no-any-return]

    @property
    def algorithm(self) -> int:
        return self._alg.value

    @property
    def key(self) -> Tensor:
        return self.state[-1]

    def reset(self, state: Any) -> None:
        """Go on from a `state`."""
        self.state.assign(cast(integer_tensor(state), dtypes.int64))

    def reset_from_seed(self, seed: Any) -> None:
        """Start again as `from_seed` would."""
        self.reset(create_rng_state(seed, self._alg))

    def reset_from_key_counter(self, key: TensorLike, counter: TensorLike) -> None:
        """Start again as `from_key_counter` would."""
        self.reset(_joined(key, counter))

    def skip(self, delta: TensorLike) -> Tensor:
        """Advance as `delta` calls would, and give the state before."""
        # Long strides keep the streams of neighbouring seeds apart.
        stride = convert(create_rng_state(GAMMA, self._alg)) * cast(delta, dtypes.int64)
        # One indivisible step, so that two threads never get the same draw.
        return write_slot(ASSIGN_ADD, self.state.slot, stride) - stride

    def _next_key(self) -> Tensor:
        return for_this_replica(folded(zero_of(dtypes.uint64), *unstack(self.skip(1))))

    def normal(
        self,
        shape: Any,
        mean: TensorLike = 0.0,
        stddev: TensorLike = 1.0,
        dtype: Any = dtypes.float32,
        name: str | None = None,
    ) -> Tensor:
        """As `random.normal`."""
        return scaled_draw(NORMAL, self._next_key(), shape, mean, stddev, dtype, name)

    def truncated_normal(
        self,
        shape: Any,
        mean: TensorLike = 0.0,
        stddev: TensorLike = 1.0,
        dtype: Any = dtypes.float32,
        name: str | None = None,
    ) -> Tensor:
        """As `random.truncated_normal`."""
        return scaled_draw(TRUNCATED_NORMAL, self._next_key(), shape, mean, stddev, dtype, name)

    def uniform(
        self,
        shape: Any,
        minval: TensorLike = 0,
        maxval: TensorLike = None,
        dtype: Any = dtypes.float32,
        name: str | None = None,
    ) -> Tensor:
        """As `random.stateless_uniform`."""
        return uniform_from(
            self._next_key(), shape, minval, maxval, as_dtype(dtype), name or "stateful_uniform"
        )

    def uniform_full_int(
        self, shape: Any, dtype: Any = dtypes.uint64, name: str | None = None
    ) -> Tensor:
        """Integers from the dtype's whole range."""
        return self.uniform(shape, None, None, dtype, name)

    def binomial(
        self,
        shape: Any,
        counts: TensorLike,
        probs: TensorLike,
        dtype: Any = dtypes.int32,
        name: str | None = None,
    ) -> Tensor:
        """As `random.stateless_binomial`."""
        return counts_from(self._next_key(), shape, "binomial", [counts, probs], dtype, name)

    def make_seeds(self, count: Any = 1) -> Tensor:
        """Seeds for the stateless functions, as columns."""
        return self.uniform_full_int([2, count], dtypes.int64)

    def split(self, count: int = 1) -> list[Generator]:
        """New generators that are independent of this one and of each other."""
        states = self.uniform_full_int([count, _state_size(self._alg)], dtypes.int64)
        return [Generator(state=state, alg=self._alg) for state in unstack(states)]


class _Global:
    generator: Generator | None = None


def get_global_generator() -> Generator:
    """The generator that the whole process shares. `set_seed` does not affect it."""
    if _Global.generator is None:
        with init_scope():
            _Global.generator = Generator.from_non_deterministic_state()
    return _Global.generator


def set_global_generator(generator: Generator) -> None:
    """Replace what `get_global_generator` gives."""
    _Global.generator = generator
