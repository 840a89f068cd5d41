"""The form of a row of the op table, and ways to draw its inputs. Rows live in `rows/`."""

import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass

import ml_dtypes
import numpy as np

import eagerflow as tf

FLOATS = ("float32", "float64", "float16", "bfloat16")
INTEGERS = ("int32", "int64", "uint8", "int8")
REALS = FLOATS + INTEGERS
INEXACT = (*FLOATS, "complex64")
NUMBERS = (*REALS, "complex64")


@dataclass
class Row:
    name: str
    function: Callable
    # The same on NumPy arrays, which are widened to 64 bits. None only where no reference exists.
    reference: Callable | None
    # `inputs(draw)` gives the arguments, from a `Draw`.
    inputs: Callable
    dtypes: tuple = FLOATS
    differentiable: bool = True


class Draw:
    """Seeded shapes and values of one dtype. Floats avoid 0 and ties, where derivatives jump."""

    def __init__(self, seed, dtype, smallest=1, largest=11):
        self.random, self.dtype = np.random.default_rng(seed), tf.as_dtype(dtype)
        self.smallest, self.largest = smallest, largest

    def size(self):
        return int(self.random.integers(self.smallest, self.largest + 1))

    def shape(self, rank=None):
        return tuple(self.size() for _ in range(self.random.integers(4) if rank is None else rank))

    def array(self, shape=None, low=-2.0, high=2.0):
        shape = self.shape() if shape is None else shape
        if self.dtype.is_bool:
            return np.asarray(self.random.random(shape) < 0.5)
        if self.dtype.is_integer:
            low = max(low, 0) if self.dtype.is_unsigned else low
            values = self.random.integers(np.ceil(low * 3), high * 3, shape)
        else:
            values = self.random.uniform(low, high, shape)
        if self.dtype.is_complex:
            values = values + 1j * self.random.uniform(-1, 1, shape)
        return np.asarray(values).astype(self.dtype.numpy)

    def positive(self, shape=None):
        return self.array(shape, 0.3, 2.0)

    def indices(self, shape, limit):
        return np.asarray(self.random.integers(0, limit, shape), np.int32)

    def broadcastable(self):
        """Two shapes."""
        shape = self.shape()
        other = tuple(1 if self.random.random() < 0.3 else size for size in shape)
        pair = shape, other[self.random.integers(len(shape) + 1) :]
        return pair if self.random.random() < 0.5 else pair[::-1]


class Resized(Draw):
    """Each round has the same ranks and choices, and other values. `changing` sizes differ too."""

    def __init__(self, seed, dtype, round_, changing=99):
        super().__init__(seed, dtype, smallest=3, largest=9)
        self.own, self.changing = Draw(seed + round_, dtype, smallest=3, largest=14), changing
        self.indices = self.own.indices

    def size(self):
        self.changing -= 1
        return self.own.size() if self.changing >= 0 else super().size()

    def array(self, shape=None, low=-2.0, high=2.0):
        return self.own.array(self.shape() if shape is None else shape, low, high)


def subnormals(dtype):
    if not dtype.is_floating:
        return []
    tiny = float(ml_dtypes.finfo(dtype.numpy).tiny)
    return [tiny / 2, -tiny / 4, tiny * 0.75]


def extremes(dtype):
    if dtype.is_integer:
        return [dtype.min, dtype.min + 1, dtype.max - 1, dtype.max]
    return [dtype.real_dtype.min, dtype.real_dtype.max, 60000, -3000]


@dataclass
class Edge:
    """A kind of value that ordinary draws never meet."""

    values: Callable  # From a dtype to some of its values, or none.
    # How far apart results may be however small they are, in units of the relative tolerance.
    slack: float = 10


EDGES = {
    "small integers": Edge(lambda dtype: range(0 if dtype.is_unsigned else -3, 4)),
    "zeros": Edge(lambda dtype: [0, -0.0]),
    "infinities": Edge(lambda dtype: [np.inf, -np.inf] * dtype.is_inexact),
    "nan": Edge(lambda dtype: [np.nan] * dtype.is_inexact),
    "extremes": Edge(extremes),
    "subnormals": Edge(subnormals),
}


class EdgeDraw(Draw):
    """What `Draw` gives, with about a third of the values replaced by those of an `Edge`."""

    def __init__(self, seed, dtype, edge, **sizes):
        super().__init__(seed, dtype, **sizes)
        self.edges = np.array(edge.values(self.dtype) if self.dtype.is_numeric else [], object)
        self.chooser = np.random.default_rng([seed, 1])

    def array(self, shape=None, low=-2.0, high=2.0):
        values = super().array(shape, low, high)
        if self.edges.size:
            is_edge = self.chooser.random(values.shape) < max(1 / 3, 1 / max(values.size, 1))
            values[is_edge] = self.chooser.choice(self.edges, is_edge.sum()).astype(values.dtype)
        return values


def one(draw):
    return [draw.array()]


def one_positive(draw):
    return [draw.positive()]


def two(draw):
    return [draw.array(shape) for shape in draw.broadcastable()]


def any_and_positive(draw):
    first, second = draw.broadcastable()
    return [draw.array(first), draw.positive(second)]


def of_rank(rank):
    """One array, with no empty axis."""
    return lambda draw: [draw.array(tuple(max(size, 1) for size in draw.shape(rank)))]


def all_rows():
    package = importlib.import_module("tests.ops.rows")
    names = [found.name for found in pkgutil.iter_modules(package.__path__)]
    return [row for n in names for row in importlib.import_module(f"tests.ops.rows.{n}").ROWS]
