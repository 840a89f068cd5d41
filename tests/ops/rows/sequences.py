import numpy as np

import eagerflow as tf
from tests.ops.table import Row


def pair(draw):
    return [draw.array((3, 5)), draw.array((3, 4))]


def common(a, b):
    return np.int32([len(set(x) & set(y)) for x, y in zip(a, b, strict=True)])


def best_path(logits):
    """The likeliest labels of two frames with one label, which are none or that one."""
    blanks = np.exp(logits[..., 1]) / np.exp(logits).sum(-1)
    return np.log(np.maximum(blanks.prod(0), 1 - blanks.prod(0)))[:, None]


def edits_to_nothing(a, b):
    nothing = tf.sparse.from_dense(tf.zeros_like(b))
    return tf.edit_distance(tf.sparse.from_dense(a), nothing, normalize=False)


def row(name, function, reference, inputs, dtype="float32"):
    return Row(name, function, reference, inputs, (dtype,), differentiable=False)


ROWS = [
    row("sets", lambda a, b: tf.sets.size(tf.sets.intersection(a, b)), common, pair, "int32"),
    row("edit_distance", edits_to_nothing, lambda a, b: (a != 0).sum(1) * 1.0, pair, "int32"),
    row(
        "ctc_beam_search",
        lambda logits: tf.nn.ctc_beam_search_decoder(logits, [2, 2, 2])[1],
        best_path,
        lambda draw: [draw.array((2, 3, 2))],
    ),
    row(
        "wav",
        lambda x: tf.audio.decode_wav(tf.audio.encode_wav(x, 8000)).audio,
        lambda x: np.round(x * 32768) / 32768,
        lambda draw: [draw.array((draw.size(), 2), -0.9, 0.9)],
    ),
]
