"""The compiler agrees with the interpreter."""

import pytest

from eagerflow._src.loops.fields import CannotLowerError
from tests.compiler.agreement import check, check_open
from tests.compiler.fenced import HAS_FLOAT16


@pytest.mark.parametrize("seed", range(600))
def test_native_code_gives_the_interpreters_values(seed):
    try:
        check(seed)
    except CannotLowerError as error:
        if HAS_FLOAT16 or "float16" not in str(error):
            raise
        pytest.skip(str(error))


@pytest.mark.parametrize("first", range(0, 160, 20))
def test_one_program_gives_them_at_many_sizes(first):
    assert sum(map(check_open, range(first, first + 20))) >= 50
