"""`app`: the entry point of a script."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from eagerflow._src.compat.v1 import flags


def run(
    main: Callable[[list[str]], Any] | None = None, argv: Sequence[str] | None = None
) -> NoReturn:
    """Parse the flags, call `main` with the rest of the command line, and exit with its result."""
    rest = flags.FLAGS._parse_flags() if argv is None else flags.FLAGS(argv)
    sys.exit((main or sys.modules["__main__"].main)(rest))
