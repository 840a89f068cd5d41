"""Derivatives of programs: one reverse sweep, and the interfaces to it."""
