"""`app`: the entry point of a script."""

from eagerflow._src.compat.v1.app import run
from eagerflow.compat.v1 import flags
