"""`contrib.opt`."""

from eagerflow._src.compat.v1.contrib.scipy_optimizer import ScipyOptimizerInterface
