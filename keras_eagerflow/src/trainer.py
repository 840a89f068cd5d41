"""`fit`, `evaluate` and `predict`: each batch is one call of a compiled step."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from keras.src import tree
from keras.src.backend import config
from keras.src.callbacks import CallbackList
from keras.src.optimizers import Optimizer
from keras.src.trainers.data_adapters.array_slicing import train_validation_split
from keras.src.trainers.data_adapters.data_adapter_utils import unpack_x_y_sample_weight
from keras.src.trainers.trainer import BaseTrainer
from keras.src.utils.python_utils import is_default, pythonify_logs
from keras.src.utils.traceback_utils import filter_traceback

import eagerflow as tf
from eagerflow._src.core.context import overridden
from eagerflow._src.core.profiling import with_waits_marked
from eagerflow._src.core.replicas import Workers
from eagerflow._src.tracing.autograph.calls import converted
from keras_eagerflow.src import distributed
from keras_eagerflow.src.adaptations import adapt_keras
from keras_eagerflow.src.batches import as_arrays, epoch_iterator, weighted_by_class
from keras_eagerflow.src.tensors import convert_keeping_kind, convert_to_numpy, shape

Step = Callable[[Any], Any]
_EXACT_TRACES = 4

adapt_keras()  # Keras imports this module once the parts that are adapted have loaded.


def _compiled(step: Step, model: Any) -> Step:
    def whole(batch: Any) -> Any:
        return converted(step)(batch)

    def in_parts(*batch: Any) -> Any:
        return whole(batch)

    whole.__name__ = in_parts.__name__ = getattr(step, "__name__", "step")
    needs_sizes = any(x._needs_sizes for x in model._flatten_layers())
    on_whole, on_parts = _traced(whole, needs_sizes), _traced(in_parts, needs_sizes)
    # Arrays that are arguments themselves go straight to the native code.
    return lambda batch: on_parts()(*batch) if type(batch) is tuple else on_whole()(batch)


def _traced(function: Callable[..., Any], needs_sizes: bool) -> Callable[[], Callable[..., Any]]:
    """Gives the function to call next. Sizes are left open only once they keep changing."""
    exact = tf.function(function)
    later = exact if needs_sizes else tf.function(function, reduce_retracing=True)
    return lambda: exact if exact.experimental_get_tracing_count() < _EXACT_TRACES else later


def _as_tensors(batch: Any) -> Any:
    return tree.map_structure(lambda x: x if x is None else convert_keeping_kind(x), batch)


def _joined(batches: list[Any]) -> Any:
    def join(*parts: Any) -> Any:
        if parts[0] is None:
            return None
        return np.concatenate([np.atleast_1d(convert_to_numpy(part)) for part in parts])

    return tree.map_structure(join, *batches)


def _listens(callbacks: Any, mode: str) -> bool:
    """Whether any callback wants to hear of each batch."""
    prefixes = [f"on_{mode}_batch"] + ["on_batch"] * (mode == "train")
    return type(callbacks) is not CallbackList or not all(
        is_default(getattr(callback, f"{prefix}_{moment}"))
        for callback in callbacks.callbacks
        for prefix in prefixes
        for moment in ("begin", "end")
    )


def _warn_of_untracked(model: Any) -> None:
    for layer in model._flatten_layers():
        for name, value in vars(layer).items() if layer.trainable else ():
            if isinstance(value, tf.Variable) and value.trainable:
                warnings.warn(
                    f"`fit` does not train {layer.name}.{name}, since Keras does not track a "
                    "tf.Variable. Make it with `add_weight`, or with `trainable=False`.",
                    stacklevel=1,
                )


class Trainer(BaseTrainer):
    def __init__(self) -> None:
        super().__init__()
        self.train_function: Any = None
        self.test_function: Any = None
        self.predict_function: Any = None
        strategy = tf.distribute.get_strategy()
        self._strategy = strategy if strategy.num_replicas_in_sync > 1 else None
        if self._strategy is not None:
            distributed.adapt_keras_to_workers()

    @property
    def generate_function(self) -> Any:
        """KerasHub's models compile their generation only on the back ends that they know."""
        return vars(self).get("_generate_function")

    @generate_function.setter
    def generate_function(self, function: Any) -> None:
        is_plain = function is not None and function == getattr(self, "generate_step", None)
        is_traced = is_plain and not self.run_eagerly
        object.__setattr__(
            self, "_generate_function", tf.function(function) if is_traced else function
        )

    def _aggregate_additional_loss(self, loss: Any) -> Any:
        return distributed.scaled(super()._aggregate_additional_loss(loss))

    def _shared(self, step: Step, trains: bool) -> Step:
        return step if self._strategy is None else distributed.on_all_workers(self, step, trains)

    def _forward(self, x: Any, training: bool) -> Any:
        return self(x, training=training) if self._call_has_training_arg else self(x)

    def _tracked_loss(self, x: Any, y: Any, y_pred: Any, weight: Any, training: bool) -> Any:
        with overridden(part="the loss"):
            loss = self._compute_loss(
                x=x, y=y, y_pred=y_pred, sample_weight=weight, training=training
            )
        count = shape(next(part for part in tree.flatten(x) if part is not None))[0]
        self._loss_tracker.update_state(distributed.unscaled(loss), sample_weight=count)
        return loss

    def train_step(self, data: Any) -> Any:
        x, y, sample_weight = unpack_x_y_sample_weight(data)
        with tf.GradientTape() as tape:
            y_pred = self._forward(x, True)
            loss = self._tracked_loss(x, y, y_pred, sample_weight, True)
            if self.optimizer is not None:
                loss = self.optimizer.scale_loss(loss)
        if weights := self.trainable_weights:
            gradients = tape.gradient(loss, [weight._value for weight in weights])
            with overridden(part="the optimizer"):
                self.optimizer.apply_gradients(zip(gradients, weights, strict=True))
        else:
            warnings.warn("The model does not have any trainable weights.", stacklevel=1)
        return self.compute_metrics(x, y, y_pred, sample_weight=sample_weight)

    def test_step(self, data: Any) -> Any:
        x, y, sample_weight = unpack_x_y_sample_weight(data)
        y_pred = self._forward(x, False)
        self._tracked_loss(x, y, y_pred, sample_weight, False)
        return self.compute_metrics(x, y, y_pred, sample_weight=sample_weight)

    def predict_step(self, data: Any) -> Any:
        return self._forward(unpack_x_y_sample_weight(data)[0], False)

    def _make_function(self, step: Step, combine: Callable[[list[Any]], Any] | None = None) -> Step:
        """A function of a list of batches. It gives the last result, or all of them combined."""
        run = (
            (lambda batch: step(_as_tensors(batch))) if self.run_eagerly else _compiled(step, self)
        )

        def on_batches(batches: Any) -> Any:
            results = list(map(run, batches))
            return combine(results) if combine and len(results) > 1 else results[-1]

        return on_batches

    def make_train_function(self, force: bool = False) -> Any:
        if force or self.train_function is None:
            self.train_function = self._make_function(self._shared(self.train_step, True))
        return self.train_function

    def make_test_function(self, force: bool = False) -> Any:
        if force or self.test_function is None:
            self.test_function = self._make_function(self._shared(self.test_step, False))
        return self.test_function

    def make_predict_function(self, force: bool = False) -> Any:
        if force or self.predict_function is None:
            self.predict_function = self._make_function(self.predict_step, _joined)
        return self.predict_function

    def _epoch_iterator(self, *data: Any, is_split: bool = True, **options: Any) -> Any:
        options["steps_per_execution"] = self.steps_per_execution
        if is_split and self._strategy is not None:
            return distributed.own_epochs(self._strategy, *data, **options)
        return epoch_iterator(*data, **options)

    def _callback_list(self, callbacks: Any, verbose: Any, epoch: Any, **options: Any) -> Any:
        if isinstance(callbacks, CallbackList):
            return callbacks
        verbose = 0 if Workers.number else verbose
        options |= {"add_progbar": verbose != 0, "verbose": verbose, "steps": epoch.num_batches}
        return CallbackList(callbacks, model=self, **options)

    def _run_epoch(self, mode: str, stop_flag: str, epoch: Any, callbacks: Any) -> Iterator[Any]:
        """The result of each execution, with the callbacks called around it."""
        function, is_heard = f"{mode}_function", _listens(callbacks, mode)
        begin, end = (getattr(callbacks, f"on_{mode}_batch_{when}") for when in ("begin", "end"))
        for first, last, batches in with_waits_marked(epoch):
            if is_heard:
                begin(first)
            result = getattr(self, function)(batches)  # A callback may replace the function.
            if is_heard:
                end(last, {"outputs": result} if mode == "predict" else result)
            yield result
            if getattr(self, stop_flag):
                break

    def _epoch_logs(self, mode: str, stop_flag: str, epoch: Any, callbacks: Any) -> dict[str, Any]:
        logs: Any = {}
        for result in self._run_epoch(mode, stop_flag, epoch, callbacks):
            logs = result
        return dict(self._get_metrics_result_or_logs(logs))

    def _reported(self, logs: Any, return_dict: bool) -> Any:
        logs = pythonify_logs(logs)
        return logs if return_dict else self._flatten_metrics_in_order(logs)

    @filter_traceback
    def fit(
        self,
        x: Any = None,
        y: Any = None,
        batch_size: int | None = None,
        epochs: int = 1,
        verbose: Any = "auto",
        callbacks: Any = None,
        validation_split: float = 0.0,
        validation_data: Any = None,
        shuffle: Any = True,
        class_weight: Any = None,
        sample_weight: Any = None,
        initial_epoch: int = 0,
        steps_per_epoch: int | None = None,
        validation_steps: int | None = None,
        validation_batch_size: int | None = None,
        validation_freq: Any = 1,
    ) -> Any:
        self._assert_compile_called("fit")
        if (limit := config.max_epochs()) and limit < epochs:
            warnings.warn(f"Limiting epochs to {limit}", stacklevel=2)
            epochs = limit
        data = (x, y, sample_weight)
        if validation_split and validation_data is None:
            data, validation_data = train_validation_split(as_arrays(data), validation_split)
        epoch = self._epoch_iterator(
            *data,
            batch_size=batch_size,
            steps_per_epoch=steps_per_epoch,
            shuffle=shuffle,
            class_weight=class_weight,
        )
        validate = None
        if validation_data is not None:
            size = validation_batch_size or batch_size
            validate = self._validator(validation_data, size, validation_steps)
        callbacks = self._callback_list(callbacks, verbose, epoch, add_history=True, epochs=epochs)
        self.stop_training, logs = False, None
        self.make_train_function()
        callbacks.on_train_begin()
        for number in range(self._initial_epoch or initial_epoch, epochs):
            self.reset_metrics()
            callbacks.on_epoch_begin(number)
            is_first = logs is None
            logs = self._epoch_logs("train", "stop_training", epoch, callbacks)
            if is_first and type(self).train_step is Trainer.train_step:  # Now it is built.
                _warn_of_untracked(self)
            if validate is not None and self._should_eval(number, validation_freq):
                logs |= {f"val_{name}": value for name, value in validate(callbacks).items()}
            callbacks.on_epoch_end(number, logs)
            if self.stop_training:
                break
        if isinstance(self.optimizer, Optimizer) and epochs > 0:
            self.optimizer.finalize_variable_values(self.trainable_weights)
        callbacks.on_train_end(logs=logs)
        return self.history

    def _validator(self, data: Any, batch_size: int | None, steps: int | None) -> Step:
        """Goes through `evaluate`, which a subclass may override."""
        x, y, weight = unpack_x_y_sample_weight(data)
        epoch = self._epoch_iterator(x, y, weight, batch_size=batch_size, steps_per_epoch=steps)
        return lambda callbacks: self.evaluate(
            x=x,
            y=y,
            sample_weight=weight,
            batch_size=batch_size,
            steps=steps,
            callbacks=callbacks,
            return_dict=True,
            _epoch=epoch,
        )

    @filter_traceback
    def evaluate(
        self,
        x: Any = None,
        y: Any = None,
        batch_size: int | None = None,
        verbose: Any = "auto",
        sample_weight: Any = None,
        steps: int | None = None,
        callbacks: Any = None,
        return_dict: bool = False,
        **kwargs: Any,
    ) -> Any:
        self._assert_compile_called("evaluate")
        epoch = kwargs.pop("_epoch", None)
        if kwargs:
            raise ValueError(f"Arguments not recognized: {kwargs}")
        if epoch is None:
            options: dict[str, Any] = {"batch_size": batch_size, "steps_per_epoch": steps}
            epoch = self._epoch_iterator(x, y, sample_weight, **options)
        else:
            epoch.reset()
        callbacks = self._callback_list(callbacks, verbose, epoch, epochs=1)
        self.stop_evaluating = False
        self.make_test_function()
        callbacks.on_test_begin()
        self.reset_metrics()
        logs = pythonify_logs(self._epoch_logs("test", "stop_evaluating", epoch, callbacks))
        callbacks.on_test_end(logs)
        return self._reported(logs, return_dict)

    @filter_traceback
    def predict(
        self,
        x: Any,
        batch_size: int | None = None,
        verbose: Any = "auto",
        steps: int | None = None,
        callbacks: Any = None,
    ) -> Any:
        epoch = self._epoch_iterator(
            x, batch_size=batch_size, steps_per_epoch=steps, is_split=False
        )
        callbacks = self._callback_list(callbacks, verbose, epoch, epochs=1)
        self.stop_predicting = False
        self.make_predict_function()
        callbacks.on_predict_begin()
        outputs = list(self._run_epoch("predict", "stop_predicting", epoch, callbacks))
        callbacks.on_predict_end()
        if not outputs:
            raise ValueError("`predict` was given no batches.")
        return _joined(outputs)

    def train_on_batch(
        self,
        x: Any,
        y: Any = None,
        sample_weight: Any = None,
        class_weight: Any = None,
        return_dict: bool = False,
    ) -> Any:
        self._assert_compile_called("train_on_batch")
        batch = (x, y, sample_weight)
        if class_weight is not None:
            batch = weighted_by_class(*batch, class_weight)
        self.make_train_function()
        self.reset_metrics()
        return self._reported(self.train_function([_as_tensors(batch)]), return_dict)

    def test_on_batch(
        self, x: Any, y: Any = None, sample_weight: Any = None, return_dict: bool = False
    ) -> Any:
        self._assert_compile_called("test_on_batch")
        self.make_test_function()
        self.reset_metrics()
        return self._reported(self.test_function([_as_tensors((x, y, sample_weight))]), return_dict)

    def predict_on_batch(self, x: Any) -> Any:
        self.make_predict_function()
        outputs = self.predict_function([_as_tensors((x,))])
        return tree.map_structure(lambda y: y if y is None else convert_to_numpy(y), outputs)
