"""The plain parts of `contrib.seq2seq` and `contrib.legacy_seq2seq`."""

from eagerflow._src.compat.v1.contrib.seq2seq import (
    rnn_decoder,
    sequence_loss,
    sequence_loss_by_example,
)
