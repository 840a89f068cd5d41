"""Makes small arrays take the ways that are meant for large ones."""

from contextlib import ExitStack, contextmanager
from unittest import mock

from eagerflow._src.backends.cuda.libraries import attention, convolutions, products
from eagerflow._src.backends.cuda.planning import layouts, plans
from eagerflow._src.backends.cuda.target import Target

LIBRARIES = [
    (products, "BEATS_PLAIN", 1),
    (products, "BEATS_GENERATED", 1),
    (products, "BEATS_EXACT", 1),
    (convolutions, "FEWEST_MULTIPLICATIONS", 1),
    (attention, "FEWEST_SCORES", 1),
]
_MANY_BLOCKS = [
    (plans, "_TINY_WORK", 0),
    (plans, "_TINY_ROUND_WORK", 0),
    (plans, "_UNSHARED_BYTES", 0),
    (layouts, "_FEWEST_TRANSPOSED", 1),
]
WAYS = {
    "as they are": [],
    "in many blocks": _MANY_BLOCKS,
    "in packs": [*_MANY_BLOCKS, (Target, "resident_threads", 4)],
    "by libraries": [*_MANY_BLOCKS, *LIBRARIES],
}


@contextmanager
def taken(way):
    """`way` is a name in `WAYS`, or a number that picks one."""
    with ExitStack() as stack:
        for change in WAYS[way if way in WAYS else list(WAYS)[way % len(WAYS)]]:
            stack.enter_context(mock.patch.object(*change))
        yield
