import pytest

from eagerflow import keras


@pytest.fixture(autouse=True)
def _seeded():
    keras.utils.set_random_seed(0)
