"""The methods that CPUs find quicker than an op's own lowering."""

from __future__ import annotations

from functools import partial
from typing import Any

from eagerflow._src.backends.cpu import triangles, winograd
from eagerflow._src.backends.cpu.attention import attend, attention_gradients
from eagerflow._src.backends.cpu.long_sums import long_sum
from eagerflow._src.backends.cpu.scans import in_one_pass
from eagerflow._src.backends.cpu.scatters import unless_crowded
from eagerflow._src.compiler.attention import ATTENTION, ATTENTION_GRADIENTS, FEWEST_SCORES
from eagerflow._src.core.op import Op, Rule, Spec
from eagerflow._src.loops.extents import typical
from eagerflow._src.loops.fields import Field
from eagerflow._src.ops.arrays.coordinates import SCATTER_ND
from eagerflow._src.ops.arrays.gathering import SCATTER
from eagerflow._src.ops.linalg.matmul import MATMUL
from eagerflow._src.ops.linalg.solving import CHOLESKY, TRIANGULAR_SOLVE
from eagerflow._src.ops.math.scans import CUMPROD, CUMSUM
from eagerflow._src.ops.math.segments import SEGMENT_SUM
from eagerflow._src.ops.nn.convolution_ops import (
    CONVOLUTION,
    CONVOLUTION_BY_FILTERS,
    CONVOLUTION_BY_INPUT,
)
from eagerflow._src.ops.nn.window_lowering import convolution_by_input

_MANY_EXAMPLES, _LARGE_EXAMPLE = 32, 1 << 24  # The second is in multiplications.


def _lowered_with(*ops: Any, **how: Any) -> dict[Op, Rule]:
    return {op: partial(op.lower, **how) for op in ops}


def _by_input(out: Spec, y: Field, filters: Field, **attrs: Any) -> Field:
    """Threads take whole examples where shares meet, so a few large ones are taken by rows."""
    examples = typical(y.shape[0])
    is_large = (
        typical(y.size * filters.size) // max(typical(y.shape[-1]) * examples, 1) > _LARGE_EXAMPLE
    )
    by_rows = is_large and examples < _MANY_EXAMPLES and type(filters.shape[0]) is int
    return convolution_by_input(out, y, filters, by_rows=by_rows, **attrs)


def _by_input_if_sound(*operands: Any, **attrs: Any) -> Field:
    return winograd.convolution_by_input(*operands, **attrs) or _by_input(*operands, **attrs)


SURE_RULES: dict[Any, Any] = {
    CONVOLUTION_BY_INPUT: _by_input,
    ATTENTION: attend,
    ATTENTION_GRADIENTS: attention_gradients,
    FEWEST_SCORES: 1 << 23,  # Fewer take little memory, and are quicker kept than computed again.
    **_lowered_with(MATMUL, CONVOLUTION_BY_FILTERS, contract=long_sum),
    CHOLESKY: triangles.cholesky,
    TRIANGULAR_SOLVE: triangles.triangular_solve,
    CUMSUM: partial(in_one_pass, "add"),
    CUMPROD: partial(in_one_pass, "mul"),
}
ALL_RULES: dict[Op, Rule] = {
    **SURE_RULES,
    **_lowered_with(SCATTER, SCATTER_ND, SEGMENT_SUM, method=unless_crowded),
    CONVOLUTION: winograd.convolution,
    CONVOLUTION_BY_INPUT: _by_input_if_sound,
}
