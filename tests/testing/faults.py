"""Faults to plant in the gradient rules of built-in ops."""

import functools
import inspect
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass
from unittest import mock

import numpy as np

import eagerflow as tf
from eagerflow._src.core.op import Op


@dataclass
class Use:
    """One call of a rule."""

    rule: Callable
    asked: dict  # What the rule asks for, by name.
    inputs: list
    position: int | None  # The input that the rule is for, or None if it is for all.

    def results(self, change=lambda gradient, x: gradient, **replaced):
        """The rule's results, each passed through `change` with the input that it is for."""
        found = self.rule(**self.asked | replaced)

        def changed(gradient, x):
            if isinstance(gradient, tf.IndexedSlices):
                gradient = tf.convert_to_tensor(gradient)
            if hasattr(gradient, "_replace"):  # The cotangent of a list.
                return gradient._replace(value=change(gradient.value, x))
            return None if gradient is None else change(gradient, x)

        if type(found) in (list, tuple):
            return list(map(changed, found, self.inputs))
        return changed(found, self.inputs[self.position or 0])

    def tensors(self):
        """The names of the inexact inputs and outputs that the rule asks for."""
        return [
            name
            for name, value in self.asked.items()
            if name != "g"
            and any(tf.is_tensor(x) and x.dtype.is_inexact for x in tf.nest.flatten(value))
        ]


def scaled(factor):
    return lambda use: use.results(lambda gradient, x: gradient * factor)


def swapped(use):
    """Two tensors that the rule reads change places, or it reads another input than its own."""
    names = use.tensors()
    if len(names) > 1:
        return use.results(**{names[0]: use.asked[names[1]], names[1]: use.asked[names[0]]})
    others = [
        x for x in use.inputs if x.dtype.is_inexact and names and x is not use.asked[names[0]]
    ]
    return use.results(**{names[0]: others[0]}) if others else use.results()


def first_of(value, shape):
    """In place of the sum over the axes that `shape` was broadcast along, its first term."""
    value = value[(0,) * (value.shape.rank - len(shape))]
    return value[tuple(slice(size) for size in shape)]


def unsummed(use):
    if "sum_to_shape" in getattr(use.rule, "__globals__", {}):
        with mock.patch.dict(use.rule.__globals__, sum_to_shape=first_of):
            return use.results()

    def first_only(gradient, x):  # The sweep sums what an elementwise rule gives.
        whole = np.broadcast_shapes(*[each.shape for each in use.inputs])
        kept = np.zeros(whole, gradient.dtype.numpy)
        kept[(0,) * (len(whole) - x.shape.rank) + tuple(map(slice, x.shape))] = 1
        return gradient * kept

    return use.results(first_only)


def at_ties(wrong):
    """`wrong(gradient)` for each element that equals another element of the op's inputs."""

    def fault(use):
        pool = np.concatenate([np.ravel(x.array) for x in use.inputs if x.dtype.is_inexact])
        values, counts = np.unique(pool, return_counts=True)

        def change(gradient, x):
            return tf.where(np.isin(x.array, values[counts > 1]), wrong(gradient), gradient)

        return use.results(change) if tf.executing_eagerly() else use.results()

    return fault


def second_order(share):
    """The rule's values stay, but only this share of their own derivative does."""

    def leaky(x):
        if not (tf.is_tensor(x) and x.dtype.is_inexact):
            return x
        return tf.stop_gradient(x) + share * (x - tf.stop_gradient(x))

    return lambda use: use.results(
        **{name: tf.nest.map_structure(leaky, use.asked[name]) for name in use.tensors()}
    )


KINDS = {
    "sign": [scaled(-1)],
    "factor": [scaled(2), scaled(1.01)],
    "swapped argument": [swapped],
    "missing sum": [unsummed],
    "ties": [at_ties(lambda gradient: 2 * gradient), at_ties(tf.zeros_like)],
    "second order": [second_order(0), second_order(1.05)],
}


@dataclass
class Fault:
    op: Op
    position: int | None
    kind: str
    variant: int

    def __str__(self):
        return f"{self.op.name}, rule {self.position or 0}: {self.kind} {self.variant}"

    def _faulty(self, rule):
        parameters = list(inspect.signature(self.op.impl).parameters.values())[1:]
        positional = [p.name for p in parameters if p.kind not in (p.KEYWORD_ONLY, p.VAR_KEYWORD)]
        inputs = [name for name in positional if name != "shape"]  # That is always an attribute.
        asked = list(inspect.signature(rule).parameters)
        names = list(dict.fromkeys(asked + inputs))

        def faulty(*values):
            given = dict(zip(names, values, strict=True))
            tensors = tf.nest.flatten([given[name] for name in inputs])
            use = Use(rule, {name: given[name] for name in asked}, tensors, self.position)
            return KINDS[self.kind][self.variant](use)

        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        faulty.__signature__ = inspect.Signature([inspect.Parameter(name, kind) for name in names])
        return faulty

    @contextmanager
    def planted(self):
        true, assign = self.op.gradient, functools.partial(object.__setattr__, self.op)
        if self.position is None:
            assign("gradient", self._faulty(true))
        else:
            rules = [self._faulty(r) if n == self.position else r for n, r in enumerate(true)]
            assign("gradient", tuple(rules))
        assign("derivative", None)
        try:
            yield
        finally:
            assign("gradient", true)
            assign("derivative", None)


def faults_in(op):
    """Each kind of fault in each of an op's rules. Many will change nothing."""
    rules = {None: op.gradient} if callable(op.gradient) else dict(enumerate(op.gradient))
    return [
        Fault(op, position, kind, variant)
        for position, rule in rules.items()
        if rule is not None
        for kind, variants in KINDS.items()
        if kind != "missing sum"
        or (op.elementwise and len(rules) > 1)
        or "sum_to_shape" in getattr(rule, "__globals__", {})
        for variant in range(len(variants))
    ]
