"""`tf.audio`."""

from eagerflow.ops.audio import decode_wav, encode_wav
