"""The compiler agrees with the interpreter."""

import pytest

from tests.compiler.agreement import check, check_open


@pytest.mark.parametrize("seed", range(600))
def test_native_code_gives_the_interpreters_values(seed):
    check(seed)


@pytest.mark.parametrize("first", range(0, 160, 20))
def test_one_program_gives_them_at_many_sizes(first):
    assert sum(map(check_open, range(first, first + 20))) >= 50
