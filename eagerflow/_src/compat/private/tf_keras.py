"""`tf_keras`, which TensorFlow Probability will not load without. It is Keras 3, as `tf.keras`."""

import functools
from types import SimpleNamespace
from typing import Any

import eagerflow as tf
from eagerflow._src.namespaces import public_names

# Keras 3's layers cannot give distributions, so it has nowhere to register their type.
__internal__ = SimpleNamespace(utils=SimpleNamespace(register_symbolic_tensor_type=lambda _: None))


def _minimize(self: Any, loss: Any, var_list: Any, tape: Any = None) -> None:
    """One step on a function of no arguments, or on a tensor that `tape` has recorded."""
    if tape is None:
        with tf.GradientTape() as tape:
            tape.watch(var_list := var_list() if callable(var_list) else var_list)
            loss = loss()
    variables = tf.nest.flatten(var_list)
    self.apply(tape.gradient(loss, variables), variables)


@functools.cache
def _optimizers() -> SimpleNamespace:
    """With Keras 2's `minimize`, and the constructor that GPflow's `NaturalGradient` calls."""
    names, base = dict(vars(tf.keras.optimizers)), tf.keras.optimizers.Optimizer
    for name, kind in names.items():
        if isinstance(kind, type) and issubclass(kind, base):
            names[name] = type(name, (kind,), {"minimize": _minimize})
    names["Optimizer"].__init__ = lambda self, name: base.__init__(self, 0.0, name=name)
    return SimpleNamespace(**names)


def __getattr__(name: str) -> Any:
    return _optimizers() if name == "optimizers" else getattr(tf.keras, name)


def __dir__() -> list[str]:
    return public_names(tf.keras)
