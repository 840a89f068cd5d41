"""Top-level names of autodiff."""

from eagerflow.autodiff.custom import custom_gradient, grad_pass_through
from eagerflow.autodiff.graph_gradients import hessians
from eagerflow.autodiff.recomputing import recompute_grad
from eagerflow.autodiff.vectorizing import vectorized_map
from eagerflow.tracing import batch_loop as _batch_loop
