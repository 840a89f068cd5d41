"""`tf.experimental.dlpack`. Tensors never change, so host memory is copied both ways."""

from eagerflow._src.ops.interop.dlpack import from_dlpack, to_dlpack
