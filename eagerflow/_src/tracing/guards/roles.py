"""Says whose code something is, by its package's name. Where that is installed plays no part."""

from __future__ import annotations

import enum
import functools
import os
import sys
import types
from typing import Any


class Role(enum.Enum):
    USER = enum.auto()  # Rewritten and followed. So is every package that is not named here.
    FRAMEWORK = enum.auto()  # Of its objects' state, only the settings count.
    LIBRARY = enum.auto()  # What it is given is guarded whole.
    OUTSIDE = enum.auto()  # Files, logs, threads and tools, whose state is never guarded.


_PACKAGES = {
    Role.FRAMEWORK: "eagerflow keras_eagerflow keras keras_hub tensorflow tensorflow_probability",
    Role.LIBRARY: """cupy cupyx google.protobuf h5py jax llvmlite ml_dtypes numpy onnx opt_einsum
        optree pandas PIL pydantic pydantic_core scipy sklearn torch""",
    Role.OUTSIDE: """_frozen_importlib _frozen_importlib_external _io _thread asyncio bdb concurrent
        importlib io linecache logging multiprocessing os pdb pprint socket subprocess tempfile
        threading traceback warnings _warnings _py_warnings _pydevd_bundle _pytest absl.logging
        coverage debugpy hypothesis ipykernel IPython loguru matplotlib mpi4py pydevd rich structlog
        threadpoolctl tqdm wandb cuda cudnn cupy_backends nvmath check_shapes""",
    Role.USER: "check_shapes.decorator",  # GPflow's functions are called through it.
}
_ROLES = {name: role for role, names in _PACKAGES.items() for name in names.split()}
_STANDARD_FOLDER = os.path.join(os.path.dirname(os.path.realpath(os.__file__)), "")


@functools.lru_cache(maxsize=4096)
def _role(module: str, path: str) -> Role:
    package = module.partition(".")[0]
    if package.startswith("namedtuple_"):  # The constructor that Python writes for one.
        return Role.FRAMEWORK
    is_standard = package in sys.stdlib_module_names or package.startswith("_cython")
    is_file = is_standard and path.endswith(".py")
    if is_file and not os.path.realpath(path).startswith(_STANDARD_FOLDER):
        return Role.USER  # Its name only happens to be that of a standard module.
    found = _ROLES.get(".".join(module.split(".")[:2])) or _ROLES.get(package)
    return found or (Role.LIBRARY if is_standard else Role.USER)


def role_in(names: dict[str, Any]) -> Role:
    """The role of the code that has these globals."""
    return _role(str(names.get("__name__")), str(names.get("__file__")))


def role_of(value: Any) -> Role:
    """The role of a module, a function or a class; or else that of the value's class."""
    kind = type(value)
    if kind is types.FunctionType:
        return role_in(value.__globals__)
    if issubclass(kind, types.ModuleType):
        return role_in(vars(value))
    is_named = issubclass(kind, type) or kind is types.BuiltinFunctionType
    name = str((value if is_named else kind).__module__ or "builtins")
    module = sys.modules.get(name)
    return _role(name, str(module and vars(module).get("__file__")))


def is_users_function(value: Any) -> bool:
    return type(value) is types.FunctionType and role_of(value) is Role.USER


def derives_from(value: Any, role: Role) -> bool:
    """Whether a class with this role sets up some of the value's state."""
    bases = type(value).__mro__[:-1]
    return any(role_of(b) is role and {"__init__", "__new__"} & vars(b).keys() for b in bases)
