import importlib
import os
import shutil

import pytest

import eagerflow as tf
from eagerflow._src.backends.cuda import backend, blas, contractions
from eagerflow._src.core.devices import Devices


@pytest.fixture
def emulated(monkeypatch):
    """Two imaginary GPUs. Gives the stand-in's counters."""
    for module in ("cupy", "nvidia.cu13"):
        pytest.importorskip(module, reason="needs CuPy and NVRTC, which the dev extra installs")
    if shutil.which("c++") is None:
        pytest.skip("needs a C++ compiler to run CUDA C on the host")
    fake = importlib.import_module("tests.cuda.fake_cupy")
    modules = {"cupy": fake.cupy, "nvmath.bindings.cublas": fake.cublas}
    loader = type("Loader", (), {"import_module": modules.__getitem__})
    for module in (backend, blas):
        monkeypatch.setattr(module, "importlib", loader)
    monkeypatch.setattr(backend, "_survey", lambda: (2, "CuPy finds 2."))
    monkeypatch.setattr(contractions, "SMALL_PRODUCT", 200)  # So that small tests reach cuBLAS.
    monkeypatch.setattr(fake.state, "memory", 2**40)
    yield fake.state
    blas.blas_for.cache_clear()


@pytest.fixture(
    params=[
        pytest.param("emulated", marks=pytest.mark.cuda_offline),
        pytest.param("real", marks=pytest.mark.gpu),
    ]
)
def gpu(request):
    """Makes "/GPU:0" exist. Gives n, where one case in n is to be compiled."""
    if request.param == "emulated":
        request.getfixturevalue("emulated")
    elif not tf.test.is_gpu_available():
        pytest.skip("needs an NVIDIA GPU and the gpu extra")
    return 1 if request.param == "real" else int(os.environ.get("EAGERFLOW_CUDA_SAMPLE", "12"))


@pytest.fixture(autouse=True)
def _forget_gpus():
    yield
    Devices.opened = {Devices.host.name: Devices.host}
    tf.random.set_seed(0)  # Brings the random streams back to the host.
