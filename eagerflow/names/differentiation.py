"""Top-level names of autodiff."""

from eagerflow.autodiff.custom import custom_gradient, grad_pass_through
