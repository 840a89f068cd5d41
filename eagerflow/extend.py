"""What it takes to define an op of your own."""

from eagerflow._src.autodiff.user_ops import define_op
from eagerflow._src.core.op import Spec
from eagerflow._src.loops import expressions, fields
from eagerflow._src.ops.batch_rules import all_batched, same_op
