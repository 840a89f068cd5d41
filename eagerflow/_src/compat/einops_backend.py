"""Lets einops take tensors in a program that does not use the `tensorflow` alias."""

from __future__ import annotations

import functools
import importlib

import eagerflow as tf


@functools.cache
def register_with_einops() -> type:
    """Give einops a back end for tensors. It finds one among the subclasses of its own."""
    base = importlib.import_module("einops._backends").TensorflowBackend
    members = {"framework_name": "eagerflow", "tf": tf, "__init__": lambda self: None}
    return type("EagerflowBackend", (base,), members)
