import numpy as np

import eagerflow as tf
from tests.ops.table import Row


def picture(draw):
    return [draw.array((draw.size() + 2, draw.size() + 2, 3), 0, 80)]


def jpeg_facts(x):
    data = tf.io.encode_jpeg(x)
    return tf.io.is_jpeg(data), tf.io.is_jpeg(tf.io.encode_png(x)), tf.io.extract_jpeg_shape(data)


def row(name, function, reference):
    return Row(name, function, reference, picture, ("uint8",), differentiable=False)


ROWS = [
    row("png", lambda x: tf.io.decode_png(tf.io.encode_png(x)), lambda x: x),
    row(
        "jpeg_quality",
        lambda x: tf.image.adjust_jpeg_quality(x * 0 + 128, 50),
        lambda x: x * 0 + 128,
    ),
    row("jpeg_facts", jpeg_facts, lambda x: (True, False, np.array(x.shape))),
    row(
        "decode_and_crop",
        lambda x: tf.io.decode_and_crop_jpeg(tf.io.encode_png(x), [1, 0, 1, 2]),
        lambda x: x[1:2, :2],
    ),
]
