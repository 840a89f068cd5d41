"""Runs graphs: first in an interpreter, then as native code."""
