"""`tf.quantization`."""

from eagerflow._src.ops.nn.quantization import (
    fake_quant_with_min_max_args,
    fake_quant_with_min_max_vars,
    fake_quant_with_min_max_vars_per_channel,
)
