import os
from pathlib import Path

import pytest

os.environ.setdefault("EAGERFLOW_DEVICE", "cpu")  # Tests that want a GPU ask for it.
os.environ["EAGERFLOW_CACHE_MB"] = "0"  # Or tests of the compiler would not reach it.
# A Python that a test starts finds this checkout too.
os.environ["PYTHONPATH"] = os.pathsep.join(
    filter(None, [str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH")])
)

import eagerflow as tf
from eagerflow._src.core.settings import settings
from eagerflow.compat import v1
from tests.modes import MODES


@pytest.fixture(autouse=True)
def _fresh_state():
    """Seeds each test, and undoes whatever it set."""
    before = {name: getattr(settings, name) for name in settings.__slots__}
    tf.random.set_seed(0)
    yield
    v1.enable_v2_behavior()
    v1.reset_default_graph()
    for name, value in before.items():
        setattr(settings, name, value)


@pytest.fixture(params=MODES)
def run(request):
    """`run(fn, *arrays)` gives fn's results as NumPy values, in each mode in turn."""
    return MODES[request.param]


@pytest.fixture(params=["interpreted", "compiled"])
def tier(request):
    """Makes graphs run in one tier from their first call."""
    settings.tier = "always" if request.param == "compiled" else "never"
