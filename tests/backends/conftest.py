import pytest

import eagerflow as tf
from eagerflow._src.core.devices import Devices, register_backend


@pytest.fixture
def register(monkeypatch):
    """`register(backend)` adds "/TOY:0" until the test ends."""
    monkeypatch.setattr(Devices, "kinds", dict(Devices.kinds))
    monkeypatch.setattr(Devices, "opened", dict(Devices.opened))
    yield lambda backend: register_backend("TOY", backend)
    tf.random.set_seed(0)  # Brings the random streams back to the host.
