"""Turns a schedule into launches: what shares a kernel, and how threads divide it."""
