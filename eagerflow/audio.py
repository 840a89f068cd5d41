"""`tf.audio`."""

from eagerflow._src.ops.signal.audio import decode_wav, encode_wav
