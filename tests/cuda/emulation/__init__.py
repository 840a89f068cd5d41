"""An emulated GPU. `python -m tests.cuda.emulation SCRIPT ...` runs a script with it as default."""


def stand_ins():
    """By the names that the back end imports."""
    from tests.cuda.emulation import fake_blas, fake_cudnn, fake_cupy, fake_driver, machine

    for module in (fake_blas, fake_cudnn, fake_cupy, fake_driver, machine):
        module.__name__ = "cuda.emulation"  # A trace would follow them as the user's own code.
    return {
        "cupy": fake_cupy.cupy,
        "cupyx": fake_cupy.extras,
        "cupyx.scipy.linalg": fake_cupy.linalg,
        "cuda.bindings.driver": fake_driver.driver,
        "cuda.bindings.nvrtc": fake_driver.nvrtc,
        "nvmath.bindings.cublasLt": fake_blas.blas,
        "cudnn": fake_cudnn.cudnn,
    }


def install():
    """For the rest of the process, as the default device."""
    from eagerflow._src.backends.cuda import backend
    from eagerflow._src.core.devices import set_default_device

    backend.library = stand_ins().__getitem__
    set_default_device("gpu")
