"""Derivatives of programs: one reverse sweep, and the interfaces to it."""

from typing import TYPE_CHECKING

from eagerflow.core.lazy import lazy_names

if TYPE_CHECKING:
    from eagerflow.autodiff.forward import ForwardAccumulator
    from eagerflow.autodiff.tape import GradientTape

__getattr__, __dir__ = lazy_names(__name__)
