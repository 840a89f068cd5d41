"""Runs tests on other platforms, from Linux on x86-64. docs/platforms.md says what each needs.

    python tools/platforms.py                          a slice of the tests on each platform
    python tools/platforms.py aarch64,windows          that slice on two
    python tools/platforms.py aarch64 tests/nn -k pool pytest, with these arguments
    python tools/platforms.py aarch64 --python x.py    Python, with these arguments
    python tools/platforms.py here                     the slice, on any system with this Python

QEMU_CPU=max gives the AArch64 emulator every extension that it has.
"""

from __future__ import annotations

import hashlib
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
import tomllib
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "eagerflow-platforms"
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
PYTHON = "3.12"
OLDEST_PYTHON = PROJECT["requires-python"].removeprefix(">=")
EXTRAS = ["keras", "onnx", "tensorboard", "testing"]

# Emulated code is tens of times slower, so it gets the tests that lean on the code generator.
GENERATED_CODE = ["compiler", "core", "backends", "train", "ops/test_accuracy.py"]
SYSTEM = ["data", "io", "formats", "saving", "summary", "compat", "tracing", "keras", "examples"]
SLICES = {
    "aarch64": GENERATED_CODE,
    "old-x86": GENERATED_CODE,
    "windows": [*GENERATED_CODE, *SYSTEM],
    "here": [*GENERATED_CODE, *SYSTEM],
    "lowest": [*GENERATED_CODE[:-1], *SYSTEM, "autodiff", "nn", "ops", "export"],
}


def requirements(*extras: str) -> list[str]:
    optional = [line for extra in extras for line in PROJECT["optional-dependencies"][extra]]
    return [*PROJECT["dependencies"], *optional, "einops", "pytest"]


def run(*command: object, cwd: Path | None = None) -> None:
    if shutil.which(str(command[0])) is None:
        raise SystemExit(f"error: {command[0]} is not installed. See docs/platforms.md.")
    subprocess.run([str(word) for word in command], check=True, cwd=cwd, stdout=sys.stderr)


def cached(name: str, recipe: list[str], fill: Callable[[Path], None]) -> Path:
    """The folder that `fill` makes. It is made again if that failed, or `recipe` has changed."""
    folder = CACHE / f"{name}-{hashlib.sha256(repr(recipe).encode()).hexdigest()[:8]}"
    if not (folder / ".complete").exists():
        print(f"setting up {folder}", file=sys.stderr)
        shutil.rmtree(folder, ignore_errors=True)
        CACHE.mkdir(parents=True, exist_ok=True)
        fill(folder)
        (folder / ".complete").touch()
    return folder


def conda(platform: str, *packages: str) -> Path:
    create = ["micromamba", "create", "-yq", "-r", CACHE / "mamba", "-c", "conda-forge"]
    return cached(
        platform,
        [*packages],
        lambda folder: run(*create, "--platform", platform, "-p", folder, *packages),
    )


def wheels(version: str, tags: list[str], packages: list[str]) -> Path:
    """A folder with these packages, for a Python other than the one that is running."""
    options = [f"--python-version={version}", *(f"--platform={tag}" for tag in tags), *packages]
    install = [sys.executable, "-m", "pip", "install", "-q", "--no-compile", "--only-binary=:all:"]
    install.append("--no-warn-conflicts")  # With what the running Python has.
    return cached("wheels", options, lambda folder: run(*install, "--target", folder, *options))


def manylinux(machine: str) -> list[str]:
    return [f"manylinux{glibc}_{machine}" for glibc in ("2014", "_2_26", "_2_27", "_2_28")]


def qemu(machine: str) -> Path:
    """Debian's emulator. It is unpacked and not installed, which needs no privileges."""

    def unpack(folder: Path) -> None:
        folder.mkdir()
        run("apt-get", "download", "-qq", "qemu-user-static", cwd=folder)
        run("dpkg", "-x", *folder.glob("*.deb"), folder)

    return cached("qemu", [], unpack) / f"usr/bin/qemu-{machine}-static"


def emulated(command: list[object]) -> tuple[list[str], dict[str, str]]:
    """Makes a script of `command` Python's `sys.executable`, so that its children are emulated."""
    line = shlex.join(map(str, command))

    def write(folder: Path) -> None:
        folder.mkdir()
        (folder / "python").write_text(f'#!/bin/sh\nexec {line} "$@"\n')
        (folder / "python").chmod(0o755)

    script = str(cached("launcher", [line], write) / "python")
    return [script], {"PYTHONEXECUTABLE": script}


def aarch64() -> tuple[list[str], dict[str, str]]:
    home = conda("linux-aarch64", f"python={PYTHON}", "sysroot_linux-aarch64", "libstdcxx")
    site = wheels(PYTHON, manylinux("aarch64"), requirements("keras", "testing"))
    libraries = [
        "-L",
        home / "aarch64-conda-linux-gnu/sysroot",
        "-E",
        f"LD_LIBRARY_PATH={home}/lib",
    ]
    cpu = os.environ.get("QEMU_CPU", "neoverse-n1")
    command, variables = emulated([qemu("aarch64"), "-cpu", cpu, *libraries, home / "bin/python"])
    return command, {**variables, "PYTHONPATH": f"{ROOT}:{site}"}


def old_x86() -> tuple[list[str], dict[str, str]]:
    """Nehalem has no AVX, FMA or F16C."""
    home = conda("linux-64", f"python={PYTHON}")
    site = wheels(PYTHON, manylinux("x86_64"), requirements("keras", "testing"))
    command, variables = emulated([qemu("x86_64"), "-cpu", "Nehalem", home / "bin/python"])
    return command, {**variables, "PYTHONPATH": f"{ROOT}:{site}"}


def windows() -> tuple[list[str], dict[str, str]]:
    """Later versions of Python, cramjam and safetensors call functions that Wine 8 lacks."""
    home = conda("win-64", "python=3.11")
    # pip evaluates markers for the running system, so it misses colorama.
    packages = [*requirements(*EXTRAS), "onnxruntime", "colorama"]
    packages += ["cramjam<2.8.4", "safetensors<0.4.2"]
    site = wheels("3.11", ["win_amd64"], packages)
    # Python under Wine needs pipes for its streams.
    piped = 'set -o pipefail; wine "$@" </dev/null 2>&1 | cat'
    return ["bash", "-c", piped, "wine", str(home / "python.exe")], {
        "PYTHONPATH": f"Z:{ROOT};Z:{site}",
        "WINEPATH": f"Z:{home};Z:{home}/Library/bin",
        "WINEPREFIX": str(CACHE / "wine"),
        "WINEDEBUG": "-all",
        # No installers or debugger in windows. NumPy needs Microsoft's own C library.
        "WINEDLLOVERRIDES": "mscoree,mshtml=;winedbg.exe=d;ucrtbase=n,b",
    }


def lowest() -> tuple[list[str], dict[str, str]]:
    """The oldest Python, and each lower bound of pyproject.toml."""
    listed = requirements(*EXTRAS) + ["onnxruntime>=1.20"]
    pins = [re.sub("[>~]=", "==", line) for line in listed]
    home = conda("linux-64", f"python={OLDEST_PYTHON}")
    site = wheels(OLDEST_PYTHON, manylinux("x86_64"), pins)
    return [str(home / "bin/python")], {"PYTHONPATH": f"{ROOT}:{site}"}


OTHERS = {"aarch64": aarch64, "old-x86": old_x86, "windows": windows, "lowest": lowest}
PLATFORMS = OTHERS | {"here": lambda: ([sys.executable], {})}


def passes(name: str, arguments: list[str]) -> bool:
    command, variables = PLATFORMS[name]()
    if arguments[:1] == ["--python"]:
        arguments = arguments[1:]
    else:
        arguments = ["-m", "pytest", "-q", *(arguments or [f"tests/{x}" for x in SLICES[name]])]
    # One would force BLAS to use the host's instructions, and without bytecode imports are slow.
    unset = ("OPENBLAS_CORETYPE", "PYTHONDONTWRITEBYTECODE")
    inherited = {key: value for key, value in os.environ.items() if key not in unset}
    start = time.monotonic()
    status = subprocess.run([*command, *arguments], cwd=ROOT, env=inherited | variables).returncode
    outcome = "FAILED" if status else "passed"
    print(f"{name}: {outcome} in {time.monotonic() - start:.0f} s", file=sys.stderr)
    return status == 0


def main(chosen: str = "all", *arguments: str) -> None:
    names = list(OTHERS) if chosen == "all" else chosen.split(",")
    if not set(names) <= set(PLATFORMS):
        raise SystemExit(f"{__doc__}\nThe platforms are {', '.join(PLATFORMS)} and all.")
    if failed := [name for name in names if not passes(name, [*arguments])]:
        raise SystemExit(f"failed on {', '.join(failed)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
