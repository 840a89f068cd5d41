"""The methods that CPUs find quicker than an op's own lowering."""

from __future__ import annotations

from functools import partial
from typing import Any

from eagerflow._src.backends.cpu import winograd
from eagerflow._src.backends.cpu.attention import attend, attention_gradients
from eagerflow._src.backends.cpu.long_sums import long_sum
from eagerflow._src.backends.cpu.scans import in_one_pass
from eagerflow._src.backends.cpu.scatters import unless_crowded
from eagerflow._src.compiler.attention import ATTENTION, ATTENTION_GRADIENTS, FEWEST_SCORES
from eagerflow._src.core.op import Op, Rule
from eagerflow._src.ops.arrays.coordinates import SCATTER_ND
from eagerflow._src.ops.arrays.gathering import SCATTER
from eagerflow._src.ops.linalg.matmul import MATMUL
from eagerflow._src.ops.math.scans import CUMPROD, CUMSUM
from eagerflow._src.ops.nn.convolution_ops import (
    CONVOLUTION,
    CONVOLUTION_BY_FILTERS,
    CONVOLUTION_BY_INPUT,
)


def _lowered_with(*ops: Any, **how: Any) -> dict[Op, Rule]:
    return {op: partial(op.lower, **how) for op in ops}


SURE_RULES: dict[Any, Any] = {
    ATTENTION: attend,
    ATTENTION_GRADIENTS: attention_gradients,
    FEWEST_SCORES: 1 << 23,  # Fewer take little memory, and are quicker kept than computed again.
    **_lowered_with(MATMUL, CONVOLUTION_BY_FILTERS, contract=long_sum),
    CUMSUM: partial(in_one_pass, "add"),
    CUMPROD: partial(in_one_pass, "mul"),
}
ALL_RULES: dict[Op, Rule] = {
    **SURE_RULES,
    **_lowered_with(SCATTER, SCATTER_ND, method=unless_crowded),
    CONVOLUTION: winograd.convolution,
    CONVOLUTION_BY_INPUT: winograd.convolution_by_input,
}
