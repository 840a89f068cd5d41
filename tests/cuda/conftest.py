import os
import shutil

import pytest

import eagerflow as tf
from eagerflow._src.backends.cuda import backend
from eagerflow._src.core.devices import Devices
from tests.cuda.emulation import stand_ins


@pytest.fixture
def emulated(monkeypatch):
    """Two imaginary GPUs. Gives the module with their `state` and `counts`."""
    for module in ("cupy", "nvidia.cu13"):
        pytest.importorskip(module, reason="needs CuPy and NVRTC, which the dev extra installs")
    if shutil.which("c++") is None:
        pytest.skip("needs a C++ compiler to run CUDA C on the host")
    monkeypatch.setattr(backend, "library", stand_ins().__getitem__)
    monkeypatch.setattr(backend, "_survey", backend._survey.__wrapped__)
    from tests.cuda.emulation import machine

    yield machine
    machine.reset()


@pytest.fixture(
    params=[
        pytest.param("emulated", marks=pytest.mark.cuda_offline),
        pytest.param("real", marks=pytest.mark.gpu),
    ]
)
def gpu(request):
    """Makes "/GPU:0" exist. Gives n, where one case in n is to be run."""
    if request.param == "emulated":
        request.getfixturevalue("emulated")
    elif not tf.test.is_gpu_available():
        pytest.skip("needs an NVIDIA GPU and the gpu extra")
    return int(os.environ.get("EAGERFLOW_CUDA_SAMPLE", "1" if request.param == "real" else "16"))


@pytest.fixture(autouse=True)
def _forget_gpus():
    yield
    Devices.opened = {Devices.host.name: Devices.host}
    tf.random.set_seed(0)  # Brings the random streams back to the host.
