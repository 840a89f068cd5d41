"""Keeps Keras's state right through checkpoints, weight files and forks."""

from __future__ import annotations

import functools
import os
from contextlib import nullcontext
from typing import Any

from keras.src.random.seed_generator import SeedGenerator
from keras.src.saving import saving_api, saving_lib

from eagerflow._src.core.interrupts import uninterrupted
from eagerflow._src.core.variable import Variable
from eagerflow._src.formats import files
from eagerflow._src.ops.random.streams import GlobalStreams, reseed_if_untouched
from keras_eagerflow.src.variable import undone_on_failure


def adapt_state() -> None:
    SeedGenerator._checkpoint_variable = _seed_variable
    _reseed_generators_in_forks()
    _load_all_or_nothing()
    for name in ("save_model", "save_weights_only"):
        setattr(saving_lib, name, _keeping_the_old_file(getattr(saving_lib, name)))


def _seed_variable(generator: Any) -> Variable:
    variable: Variable = generator.state._checkpoint_variable()
    vars(variable)["_is_optional"] = True
    return variable


def _reseed_generators_in_forks() -> None:
    make = SeedGenerator.__init__

    @functools.wraps(make)
    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        make(self, *args, **kwargs)
        variable = getattr(self.state, "_value", None)
        is_unseeded = self._initial_seed is None and GlobalStreams.seed is None
        if is_unseeded and type(variable) is Variable:
            reseed_if_untouched(variable.slot, slice(1))  # Draws change the second word.

    SeedGenerator.__init__ = __init__


def _load_all_or_nothing() -> None:
    load = saving_api.load_weights

    @functools.wraps(load)
    def load_weights(model: Any, *args: Any, **kwargs: Any) -> None:
        with uninterrupted(), undone_on_failure():
            load(model, *args, **kwargs)

    saving_api.load_weights = load_weights


def _keeping_the_old_file(save: Any) -> Any:
    @functools.wraps(save)
    def save_whole(model: Any, filepath: Any, *args: Any, **kwargs: Any) -> None:
        path = str(filepath) if isinstance(filepath, str | os.PathLike) else ""
        is_one_file = path.endswith((".keras", ".weights.h5")) and not any(args)  # Not shards.
        writing = files.rewriting(path) if is_one_file else nullcontext(filepath)
        with uninterrupted(), writing as draft:
            save(model, draft, *args, **kwargs)

    return save_whole
