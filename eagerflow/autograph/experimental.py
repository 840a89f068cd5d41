# ruff: noqa: F401
"""Options of converted code."""

from eagerflow.tracing.autograph.calls import do_not_convert
from eagerflow.tracing.autograph.operators import loop_options as set_loop_options
