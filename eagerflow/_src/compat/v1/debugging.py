"""`compat.v1.debugging`: assertions that take `data`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import eagerflow as v2


def _assertion(function_name: str, compare: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    def adapter(
        x: Any,
        y: Any,
        data: Sequence[Any] | None = None,
        summarize: int | None = None,
        message: str | None = None,
        name: str | None = None,
    ) -> Any:
        if data is not None:
            return v2.debugging.Assert(v2.reduce_all(compare(x, y)), data, summarize, name)
        return getattr(v2.debugging, function_name)(x, y, message=message, name=name)

    adapter.__name__ = function_name
    adapter.__doc__ = "An op that fails unless the comparison holds everywhere, showing `data`."
    return adapter


def _against_zero(assertion: Callable[..., Any]) -> Callable[..., Any]:
    def adapter(
        x: Any,
        data: Sequence[Any] | None = None,
        summarize: int | None = None,
        message: str | None = None,
        name: str | None = None,
    ) -> Any:
        """An op that fails unless every element has the named sign, showing `data`."""
        return assertion(x, 0, data, summarize, message, name)

    return adapter


assert_equal = _assertion("assert_equal", v2.equal)
assert_none_equal = _assertion("assert_none_equal", v2.not_equal)
assert_greater = _assertion("assert_greater", v2.greater)
assert_greater_equal = _assertion("assert_greater_equal", v2.greater_equal)
assert_less = _assertion("assert_less", v2.less)
assert_less_equal = _assertion("assert_less_equal", v2.less_equal)
assert_rank = _assertion("assert_rank", lambda x, rank: v2.equal(v2.rank(x), rank))
assert_rank_at_least = _assertion("assert_rank_at_least", lambda x, rank: v2.rank(x) >= rank)
assert_positive = _against_zero(assert_greater)
assert_non_negative = _against_zero(assert_greater_equal)
assert_negative = _against_zero(assert_less)
assert_non_positive = _against_zero(assert_less_equal)
