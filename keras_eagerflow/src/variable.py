"""Keras's variable, which keeps its value in one of eagerflow's."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Any

from keras.src.backend.common.variables import Variable as KerasVariable

import eagerflow as tf
from keras_eagerflow.src.tensors import convert_to_tensor


class _Journal(threading.local):
    undo: ExitStack | None = None


_journal = _Journal()


@contextmanager
def undone_on_failure() -> Iterator[None]:
    """If the block raises, the variables that it assigned get their old values back."""
    outer = _journal.undo
    with ExitStack() as undo:
        try:
            _journal.undo = undo
            yield
        finally:
            _journal.undo = outer
        undo.pop_all()


class Variable(KerasVariable):
    _value: Any
    _initializer: Any
    is_tensor_like = True

    def _initialize(self, value: Any) -> None:
        with nullcontext() if tf.is_symbolic_tensor(value) else tf.init_scope():
            self._value = tf.Variable(
                value,
                self._trainable,
                name=self.path,
                dtype=self._dtype,
                constraint=self._constraint,
                synchronization=tf.VariableSynchronization[self.synchronization.upper()],
                aggregation=tf.VariableAggregation[self.aggregation.upper()],
            )
        if self._dtype == "int64":  # Checkpoints of Keras's counters may have fewer bits.
            vars(self._value)["_saved_dtype"] = tf.int32

    def _initialize_with_initializer(self, initializer: Any) -> None:
        with tf.init_scope():
            value = initializer(self._shape, dtype=self._dtype)
            self._initialize(convert_to_tensor(value, self._dtype))

    def _deferred_initialize(self) -> None:
        if self._value is None:  # A checkpoint may have asked for it already.
            super()._deferred_initialize()

    def _direct_assign(self, value: Any) -> None:
        if _journal.undo is not None:
            _journal.undo.callback(self._value.assign, self._value.read_value())
        self._value.assign(value)

    def _convert_to_tensor(self, value: Any, dtype: Any = None) -> Any:
        return convert_to_tensor(value, dtype)

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        # Tapes, modules and eagerflow's optimizers ask the inner variable for these.
        if name in ("_trainable", "_constraint") and vars(self).get("_value") is not None:
            setattr(self._value, name[1:], value)

    def __tf_tensor__(self, dtype: Any = None, name: str | None = None) -> Any:
        return convert_to_tensor(self)

    @property
    def uid(self) -> int:
        return self._checkpoint_variable().uid

    def _checkpoint_variable(self) -> tf.Variable:
        if self._value is None:
            self._initialize_with_initializer(self._initializer)
            self._initializer = None
        variable: tf.Variable = self._value
        return variable

    def _module_members(self) -> list[tf.Variable]:
        return [self._checkpoint_variable()]
