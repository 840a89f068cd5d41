"""The everyday parts of TensorFlow 1's `contrib`."""

from typing import TYPE_CHECKING

from eagerflow._src.namespaces import lazy_names

if TYPE_CHECKING:
    from eagerflow.compat.v1.contrib import (
        eager,
        framework,
        layers,
        learn,
        opt,
        rnn,
        seq2seq,
        slim,
        tpu,
        training,
    )
    from eagerflow.compat.v1.contrib import seq2seq as legacy_seq2seq
    from eagerflow.data import experimental as data
else:
    __getattr__, __dir__ = lazy_names(__name__)
