"""Control over how `function` rewrites Python control flow."""

from eagerflow._src.tracing.autograph.calls import to_graph
from eagerflow._src.tracing.autograph.conversion import set_verbosity, to_code
from eagerflow.autograph import experimental
