import pytest

from eagerflow.compat import v1 as tf


@pytest.fixture
def graph():
    tf.disable_v2_behavior()
    return tf.get_default_graph()


@pytest.fixture
def sess(tier, graph):
    with tf.Session() as session:
        yield session
