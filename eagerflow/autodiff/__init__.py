"""Derivatives of programs: one reverse sweep, and the interfaces to it."""

from eagerflow.autodiff.forward import ForwardAccumulator
from eagerflow.autodiff.tape import GradientTape
