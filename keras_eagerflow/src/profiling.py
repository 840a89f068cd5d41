"""Gives the TensorBoard callback's `profile_batch` a profiler."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

from keras.src import backend
from keras.src.backend import config
from keras.src.callbacks import tensorboard

import eagerflow as tf


def _start_batch_trace(batch: int) -> Any:
    return tf.profiler.experimental.Trace("Profiled batch", step_num=batch).__enter__()


def _start_trace(callback: Any) -> None:
    callback._start_profiler(logdir=callback._train_dir)
    callback._is_tracing = True


def _stop_trace(callback: Any, batch: int | None = None) -> None:
    callback._stop_profiler()
    callback._is_tracing = False


def adapt_profiling() -> None:
    backend.tensorboard = SimpleNamespace(
        start_trace=lambda logdir: tf.profiler.experimental.start(logdir),
        stop_trace=lambda save: tf.profiler.experimental.stop(save),
        start_batch_trace=_start_batch_trace,
        stop_batch_trace=lambda trace: trace.__exit__(None, None, None),
    )
    # The callback asks for the back end's name only to refuse `profile_batch`.
    tensorboard.config = SimpleNamespace(**vars(config) | {"backend": lambda: "tensorflow"})
    # Keras's own also collect graphs, which would run the profiled batches op by op.
    tensorboard.TensorBoard._start_trace = _start_trace
    tensorboard.TensorBoard._stop_trace = _stop_trace
