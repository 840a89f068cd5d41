"""The compiler agrees with the interpreter."""

import pytest

from tests.compiler.agreement import check


@pytest.mark.parametrize("seed", range(600))
def test_native_code_gives_the_interpreters_values(seed):
    check(seed)
