"""`test.TestCase` and `test.compute_gradient`, as in TensorFlow."""

from __future__ import annotations

import random
import tempfile
import unittest
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from absl.testing import absltest

from eagerflow._src.autodiff.tape import GradientTape
from eagerflow._src.core import nest
from eagerflow._src.core.context import overridden
from eagerflow._src.core.convert import convert
from eagerflow._src.core.dispatch import wrap
from eagerflow._src.core.dtypes import as_dtype
from eagerflow._src.core.errors import OpError, ShapeError
from eagerflow._src.core.tensor import Array, Operand
from eagerflow._src.ops.arrays.conversion import is_tensor
from eagerflow._src.ops.random.streams import set_seed
from eagerflow._src.testing.probes import Layout

_SEED = 87654321


def compute_gradient(
    f: Callable[..., Any], x: Sequence[Any], delta: float | None = None
) -> tuple[tuple[Array, ...], tuple[Array, ...]]:
    """The Jacobians of `f(*x)` for each of `x`: from reverse mode, and from central differences.

    Rows are the output's elements, and columns the input's. A complex element takes two.
    """
    if not isinstance(x, list | tuple):
        raise ValueError(f"x must be a list or tuple of arguments, got {type(x).__name__}")
    delta = 1 / 1024 if delta is None else delta
    with overridden(graph=None, recorders=()):
        inputs = [wrap(convert(each).array) for each in x]
        if not all(each.dtype.is_inexact for each in inputs):
            raise ValueError("compute_gradient needs floating-point or complex arguments")
        with GradientTape(persistent=True) as tape:
            tape.watch(inputs)
            y = convert(f(*inputs))
        rows, columns = Layout([y]), Layout(inputs)
        point = columns.vector([each.array for each in inputs])
        reverse, numerical = np.zeros((2, rows.size, columns.size))
        for n in range(rows.size):
            (seed,) = rows.arrays(np.eye(1, rows.size, n)[0])
            found = tape.gradient(y, inputs, wrap(seed), "zero")
            reverse[n] = columns.vector([convert(g).array for g in found])
        for n in range(columns.size):
            step = delta * np.eye(1, columns.size, n)[0]
            ends = [convert(f(*map(wrap, columns.arrays(point + s)))).array for s in (step, -step)]
            numerical[:, n] = (rows.vector(ends[:1]) - rows.vector(ends[1:])) / (2 * delta)

    def by_input(whole: Array) -> tuple[Array, ...]:
        parts = zip(np.split(whole, columns.starts[1:-1], 1), inputs, strict=True)
        return tuple(part.astype(each.dtype.real_dtype.numpy) for part, each in parts)

    return by_input(reverse), by_input(numerical)


def _array(value: Any) -> Array:
    array = np.asarray(value)
    if array.dtype.kind in "OSU" and all(isinstance(x, str | bytes) for x in array.flat):
        return convert(array).array
    return array.astype(np.float32) if array.dtype.kind == "V" else array


def _paired(a: Any, b: Any, path: str = "") -> Iterator[tuple[Array, Array, str]]:
    """Matching arrays of two structures, which have one shape, with where they are."""
    if isinstance(a, Mapping) or isinstance(b, Mapping):
        if not (isinstance(a, Mapping) and isinstance(b, Mapping) and a.keys() == b.keys()):
            raise AssertionError(f"the keys differ{path and ' at '}{path}: {a!r} against {b!r}")
        for key in a:
            yield from _paired(a[key], b[key], f"{path}[{key!r}]")
    elif nest.is_nested(a) and nest.is_nested(b) and len(a) == len(b) and not _is_flat(a):
        for n, (first, second) in enumerate(zip(a, b, strict=True)):
            yield from _paired(first, second, f"{path}[{n}]")
    else:
        first, second = _array(a), _array(b)
        if first.shape != second.shape:
            raise AssertionError(
                f"the shapes differ{path and ' at '}{path}: {first.shape} against {second.shape}"
            )
        yield first, second, path


def _is_flat(items: Sequence[Any]) -> bool:
    return all(np.isscalar(item) for item in items)


class TestCase(absltest.TestCase):
    """An `absltest.TestCase` with seeded random numbers, and assertions that take tensors."""

    def setUp(self) -> None:
        super().setUp()
        random.seed(_SEED)
        np.random.seed(_SEED)
        set_seed(_SEED)

    def get_temp_dir(self) -> str:
        """A directory of this test's own, removed after it."""
        if "_temp_dir" not in vars(self):
            self._temp_dir: str = self.enterContext(tempfile.TemporaryDirectory())
        return self._temp_dir

    def evaluate(self, tensors: Any) -> Any:
        """The values of a structure of tensors."""
        return nest.map_structure(lambda x: x.numpy() if isinstance(x, Operand) else x, tensors)

    def _GetNdArray(self, a: Any) -> Array:
        return _array(self._values(a))

    def _values(self, structure: Any) -> Any:
        """`evaluate` for assertions, which take plain values too."""
        leaves = nest.flatten(structure)
        found = iter(self.evaluate([x for x in leaves if is_tensor(x)]))
        return nest.pack_sequence_as(
            structure, [next(found) if is_tensor(x) else x for x in leaves]
        )

    def assertRaisesOpError(self, expected_err_re_or_predicate: Any) -> Any:
        """A block must raise an `OpError` whose message matches a pattern, or passes a test."""
        return self.assertRaisesWithPredicateMatch(OpError, expected_err_re_or_predicate)

    def assertRaisesWithPredicateMatch(
        self, expected_exception: Any, predicate: Any, *a: Any, **k: Any
    ) -> Any:
        """The predicate may be a pattern for the message."""
        if callable(predicate):
            return super().assertRaisesWithPredicateMatch(expected_exception, predicate, *a, **k)
        return self.assertRaisesRegex(expected_exception, predicate, *a, **k)

    def assertRaisesIncompatibleShapesError(self, exception_type: Any = ShapeError) -> Any:
        return self.assertRaisesRegex(exception_type, "broadcast|shapes")

    def assertAllClose(
        self, a: Any, b: Any, rtol: float = 1e-6, atol: float = 1e-6, msg: str | None = None
    ) -> None:
        """Structures and shapes match, and `|a - b| <= atol + rtol * |b|`."""
        for first, second, path in _paired(*self._values((a, b))):
            np.testing.assert_allclose(first, second, rtol, atol, err_msg=f"{path} {msg or ''}")

    def assertAllCloseAccordingToType(
        self,
        a: Any,
        b: Any,
        rtol: float = 1e-6,
        atol: float = 1e-6,
        float_rtol: float = 1e-6,
        float_atol: float = 1e-6,
        half_rtol: float = 1e-3,
        half_atol: float = 1e-3,
        bfloat16_rtol: float = 1e-2,
        bfloat16_atol: float = 1e-2,
        msg: str | None = None,
    ) -> None:
        """As `assertAllClose`, with the tolerances of the coarsest dtype present."""
        by_name = {
            "float32": (float_rtol, float_atol),
            "complex64": (float_rtol, float_atol),
            "float16": (half_rtol, half_atol),
            "bfloat16": (bfloat16_rtol, bfloat16_atol),
        }
        names = [x.dtype.name for x in nest.flatten([a, b]) if hasattr(x, "dtype")]
        rtols, atols = zip((rtol, atol), *[by_name[n] for n in names if n in by_name], strict=True)
        self.assertAllClose(a, b, max(rtols), max(atols), msg)

    def assertNotAllClose(
        self, a: Any, b: Any, rtol: float = 1e-6, atol: float = 1e-6, msg: str | None = None
    ) -> None:
        with self.assertRaises(AssertionError, msg=msg or "the values are close"):
            self.assertAllClose(a, b, rtol, atol)

    def assertAllEqual(self, a: Any, b: Any, msg: str | None = None) -> None:
        """Shapes and values match. NaN equals NaN, and text equals its UTF-8 bytes."""
        for first, second, path in _paired(*self._values((a, b))):
            np.testing.assert_array_equal(first, second, err_msg=f"{path} {msg or ''}")

    def assertNotAllEqual(self, a: Any, b: Any, msg: str | None = None) -> None:
        with self.assertRaises(AssertionError, msg=msg or "the values are equal"):
            self.assertAllEqual(a, b)

    def assertNear(self, f1: Any, f2: Any, err: float, msg: str | None = None) -> None:
        self.assertAllClose(f1, f2, 0, err, msg)

    def assertArrayNear(
        self, farray1: Any, farray2: Any, err: float, msg: str | None = None
    ) -> None:
        self.assertAllClose(farray1, farray2, 0, err, msg)

    def assertAllGreater(self, a: Any, comparison_target: Any) -> None:
        self.assertGreater(self._GetNdArray(a).min(), self._GetNdArray(comparison_target))

    def assertAllGreaterEqual(self, a: Any, comparison_target: Any) -> None:
        self.assertGreaterEqual(self._GetNdArray(a).min(), self._GetNdArray(comparison_target))

    def assertAllLess(self, a: Any, comparison_target: Any) -> None:
        self.assertLess(self._GetNdArray(a).max(), self._GetNdArray(comparison_target))

    def assertAllLessEqual(self, a: Any, comparison_target: Any) -> None:
        self.assertLessEqual(self._GetNdArray(a).max(), self._GetNdArray(comparison_target))

    def assertAllInRange(
        self,
        target: Any,
        lower_bound: Any,
        upper_bound: Any,
        open_lower_bound: bool = False,
        open_upper_bound: bool = False,
    ) -> None:
        (self.assertAllGreater if open_lower_bound else self.assertAllGreaterEqual)(
            target, lower_bound
        )
        (self.assertAllLess if open_upper_bound else self.assertAllLessEqual)(target, upper_bound)

    def assertAllInSet(self, target: Any, expected_set: Any) -> None:
        strays = np.setdiff1d(self._GetNdArray(target), self._GetNdArray(list(expected_set)))
        self.assertFalse(strays.size, f"{strays} are not in {expected_set}")

    def assertShapeEqual(self, input_a: Any, input_b: Any, msg: str | None = None) -> None:
        self.assertEqual(list(input_a.shape), list(input_b.shape), msg)

    def assertDTypeEqual(self, target: Any, expected_dtype: Any) -> None:
        self.assertEqual(as_dtype(np.asarray(self._values(target)).dtype), as_dtype(expected_dtype))


def main(argv: list[str] | None = None) -> None:
    """Run the tests of the script that is being run."""
    unittest.main(argv=argv)


class Benchmark:
    """The base of a class of benchmarks, whose results are printed."""

    def report_benchmark(self, iters: Any = None, wall_time: Any = None, **others: Any) -> None:
        results = {"iters": iters, "wall_time": wall_time, **others}
        print(type(self).__name__, {name: x for name, x in results.items() if x is not None})
