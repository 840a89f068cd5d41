"""Puts the layers together when `eagerflow` is imported."""

import sys

from eagerflow._src.compiler import eager  # noqa: F401 (plugs itself into `apply`)
from eagerflow._src.core import devices  # noqa: F401 (applies EAGERFLOW_DEVICE)
from eagerflow._src.ops import operators
from eagerflow._src.released_paths import ReleasedPaths


def start() -> None:
    operators.bind()
    sys.meta_path.append(ReleasedPaths())
