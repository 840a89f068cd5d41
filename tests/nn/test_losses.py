import numpy as np
import pytest

import eagerflow as tf
from tests.modes import MODES, gradient_of


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("label", [-1, 3])
def test_a_bad_label_raises_when_only_the_gradient_is_used(mode, label):
    def slope(labels, logits):
        loss = tf.nn.sparse_softmax_cross_entropy_with_logits
        return gradient_of(lambda z: loss(labels, z))(logits)

    with pytest.raises(tf.errors.InvalidArgumentError, match=r"not in \[0, 3\)"):
        MODES[mode](slope, np.int32([0, label]), np.zeros((2, 3), np.float32))
