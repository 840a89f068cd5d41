"""Forked workers draw differently, unless there is a seed."""

import numpy as np
import pytest

import eagerflow as tf
from eagerflow.compat import v1
from tests.mishaps import in_forked_child

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
Generator = tf.random.Generator


def of_generator(generator):
    return lambda: generator.normal([4])


def of_dataset(dataset):
    return lambda: next(iter(dataset.batch(20)))


def of_session(seed):
    with v1.Graph().as_default():
        session, draw = v1.Session(), v1.random_normal([4], seed=seed)
    return lambda: session.run(draw)


def after_reset():
    (generator := Generator.from_non_deterministic_state()).reset_from_seed(1)
    return of_generator(generator)


def after_set_seed():
    tf.random.set_seed(1)
    return lambda: tf.random.normal([4])


UNSEEDED = {
    "function": lambda: tf.function(lambda: tf.random.normal([4])),
    "initializer": lambda: lambda: tf.initializers.GlorotUniform()([2, 2]),
    "generator": lambda: of_generator(Generator.from_non_deterministic_state("threefry")),
    "global generator": lambda: of_generator(tf.random.get_global_generator()),
    "shuffle": lambda: of_dataset(tf.data.Dataset.range(20).shuffle(20)),
    "map": lambda: of_dataset(tf.data.Dataset.range(4).map(lambda _: tf.random.normal([]))),
    "session": lambda: of_session(None),
}
SEEDED = {
    "global": after_set_seed,
    "op": lambda: lambda: tf.random.normal([4], seed=1),
    "generator": after_reset,
    "session": lambda: of_session(1),
}


def distinct_draws(make):
    tf.random.set_seed(None)
    source = make()

    def draw():
        return np.array(source()).tobytes()

    for _ in range(3):
        draw()
    return len({in_forked_child(draw), in_forked_child(draw), draw()})


@pytest.mark.parametrize("name", UNSEEDED)
def test_without_a_seed_each_process_draws_its_own(name):
    assert distinct_draws(UNSEEDED[name]) == 3


@pytest.mark.parametrize("name", SEEDED)
def test_with_a_seed_each_process_draws_the_same(name):
    assert distinct_draws(SEEDED[name]) == 1
