"""Options of converted code."""

from eagerflow._src.tracing.autograph.calls import do_not_convert
from eagerflow._src.tracing.autograph.operators import loop_options as set_loop_options
