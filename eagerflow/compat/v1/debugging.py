"""`compat.v1.debugging`: assertions that take `data`."""

from typing import TYPE_CHECKING

from eagerflow._src.namespaces import lazy_names

if TYPE_CHECKING:
    from eagerflow._src.compat.v1.debugging import (
        assert_equal,
        assert_greater,
        assert_greater_equal,
        assert_less,
        assert_less_equal,
        assert_negative,
        assert_non_negative,
        assert_non_positive,
        assert_none_equal,
        assert_positive,
        assert_rank,
        assert_rank_at_least,
    )
    from eagerflow.math import is_finite, is_inf, is_nan

__getattr__, __dir__ = lazy_names(__name__, "eagerflow.debugging")
