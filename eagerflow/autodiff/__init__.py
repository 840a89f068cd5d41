"""Derivatives of programs: one reverse sweep, and the interfaces to it."""

from typing import TYPE_CHECKING

from eagerflow._src.namespaces import lazy_names

if TYPE_CHECKING:
    from eagerflow._src.autodiff.forward import ForwardAccumulator
    from eagerflow._src.autodiff.tape import GradientTape
else:
    __getattr__, __dir__ = lazy_names(__name__)
