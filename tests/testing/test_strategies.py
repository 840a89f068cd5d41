import subprocess
import sys

import numpy as np
from hypothesis import find, given, settings
from hypothesis import strategies as st

import eagerflow as tf
from eagerflow.testing import strategies

quick = settings(max_examples=25, deadline=None, derandomize=True, database=None)
DTYPES = st.sampled_from([tf.float16, tf.bfloat16, tf.float32, tf.float64, tf.int32, tf.uint8])


@quick
@given(strategies.tensors(strategies.shapes(min_size=0), DTYPES, strategies.Domain(-3, 2.1, 0.3)))
def test_values_stay_in_their_domain(x):
    values = x.numpy().astype(np.float64)
    assert ((values >= -3) & (values <= 2.1) & (np.abs(values) >= 0.3)).all()


@quick
@given(strategies.broadcastable_pairs(DTYPES), strategies.contractible_pairs(tf.complex64))
def test_pairs_fit_together(pair, matrices):
    assert (pair[0] + pair[1]).shape == np.broadcast_shapes(*[x.numpy().shape for x in pair])
    assert tf.matmul(*matrices).shape == np.matmul(*[x.numpy() for x in matrices]).shape


def test_a_failure_shrinks_to_one_simple_number():
    x = find(strategies.tensors(), lambda t: bool(tf.reduce_any(t > 1)), settings=quick)
    assert x.numpy().size == 1 and x.numpy().item() == 2


def test_hypothesis_is_loaded_only_for_the_strategies():
    code = (
        "import sys, eagerflow as tf; tf.testing.check_gradients; assert 'hypothesis' not in "
        "sys.modules; tf.testing.strategies; assert 'hypothesis' in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
