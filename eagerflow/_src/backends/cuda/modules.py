"""Compiles kernels with NVRTC, and loads them. CuPy's compiler would flush subnormal numbers."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from eagerflow._src.backends.cuda import backend
from eagerflow._src.backends.cuda.backend import checked
from eagerflow._src.backends.cuda.code.kernels import NAME
from eagerflow._src.backends.cuda.code.prelude import PRELUDE
from eagerflow._src.core.cores import intra_op_threads
from eagerflow._src.core.errors import InternalError

NVRTC_OPTIONS = ("--fmad=false",)  # Products are rounded, as they are in eager mode on the CPU.
_KERNELS_PER_MODULE = 12


def _name(text: str) -> str:
    return f"k{hashlib.sha256(text.encode()).hexdigest():.16}"


class Modules:
    """Those of one card, which stay loaded."""

    def __init__(self, driver: Any, capability: int) -> None:
        self._driver, self._nvrtc = driver, backend.library("cuda.bindings.nvrtc")
        self._functions: dict[str, Any] = {}
        known = checked(self._nvrtc.nvrtcGetSupportedArchs())
        # For a card that is newer than NVRTC, the driver does the last step.
        self._form = "CUBIN" if capability in known else "PTX"
        newest = max(each for each in known if each <= capability)
        self._options = [
            f"-arch={'sm' if capability in known else 'compute'}_{newest}",
            *NVRTC_OPTIONS,
        ]

    def functions(self, texts: Iterable[str]) -> list[Any]:
        """The driver's handle of each kernel. New ones are compiled side by side."""
        texts = list(texts)
        new = [text for text in dict.fromkeys(texts) if text not in self._functions]
        batches = [
            new[n : n + _KERNELS_PER_MODULE] for n in range(0, len(new), _KERNELS_PER_MODULE)
        ]
        with ThreadPoolExecutor(intra_op_threads(), "eagerflow nvrtc") as pool:
            images = (pool.map if len(batches) > 1 else map)(self._image, batches)
            for batch, image in zip(batches, images, strict=True):
                module = checked(self._driver.cuModuleLoadData(image))
                for text in batch:
                    found = self._driver.cuModuleGetFunction(module, _name(text).encode())
                    self._functions[text] = checked(found)
        return [self._functions[text] for text in texts]

    def _image(self, texts: list[str]) -> bytes:
        nvrtc, source = (
            self._nvrtc,
            "\n".join([PRELUDE, *[x.replace(NAME, _name(x)) for x in texts]]),
        )
        program = checked(nvrtc.nvrtcCreateProgram(source.encode(), b"step.cu", 0, [], []))

        def made(what: str) -> bytes:
            room = bytearray(checked(getattr(nvrtc, f"nvrtcGet{what}Size")(program)))
            checked(getattr(nvrtc, f"nvrtcGet{what}")(program, room))
            return bytes(room)

        try:
            options = [option.encode() for option in self._options]
            if nvrtc.nvrtcCompileProgram(program, len(options), options)[0]:
                raise InternalError(f"NVRTC refused a kernel:\n{made('ProgramLog').decode():.2000}")
            return made(self._form)
        finally:
            nvrtc.nvrtcDestroyProgram(program)
