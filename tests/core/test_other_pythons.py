"""What reads reference counts or objects' layouts is right where it cannot trust them."""

import subprocess
import sys

import pytest

import eagerflow as tf

PROGRAM = """
import eagerflow as tf
from eagerflow._src.backends.cpu import objects
{change}
v, kept = tf.Variable([1.0, 2.0]), []
step = tf.function(lambda: v.assign_add([1.0, 1.0]) * 1)
writes = [step] * 4 + [lambda: v.scatter_nd_add([[0], [1]], [1.0, 1.0])] * 2
for write in writes:
    kept.append(v.read_value())
    write()
assert [float(tensor[0]) for tensor in (*kept, v)] == [1, 2, 3, 4, 5, 6, 7]
assert {expected!r} in tf.explain(step)
"""


@pytest.mark.parametrize(
    ("before", "change", "expected"),
    [
        ("", "", "kernel"),
        ("import sys; sys.getrefcount = lambda value: 2", "", "kernel"),
        ("import sys; sys._is_gil_enabled = lambda: False", "", "kernel"),
        ("", "objects.COUNT += 8", "kernel"),
        ("", "objects.DATA += 8", "cannot read this Python's arrays"),
    ],
)
def test_a_tensor_never_changes(before, change, expected):
    text = before + PROGRAM.format(change=change, expected=expected)
    subprocess.run([sys.executable, "-c", text], check=True)


@pytest.mark.skipif(sys.version_info < (3, 14), reason="annotations are evaluated at once")
def test_annotations_may_name_what_does_not_exist():
    names = {"tf": tf}
    text = """
@tf.function
@tf.custom_gradient
def double(x: Absent):
    def gradient(g: Absent): return g * 2
    return x * 2, gradient
"""
    exec(text, names)
    assert names["double"](tf.constant(1.0)) == 2
