"""Control over how `function` rewrites Python control flow."""

from eagerflow.autograph import experimental
from eagerflow.tracing.autograph.conversion import to_code, to_graph
