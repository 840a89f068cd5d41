# ruff: noqa: F401
"""What it takes to define an op of your own."""

from eagerflow.autodiff.user_ops import define_op
from eagerflow.core.op import Spec
from eagerflow.loops import expressions, fields
from eagerflow.ops.batch_rules import all_batched, same_op
