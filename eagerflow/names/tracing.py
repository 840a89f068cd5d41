"""Top-level names of traced functions."""

from eagerflow.core.tensor_spec import TypeSpec
from eagerflow.tracing.callbacks import numpy_function, py_function
from eagerflow.tracing.function import explain
from eagerflow.tracing.functional import case, foldl, foldr, map_fn, scan
from eagerflow.tracing.printing import print_values

print = print_values
