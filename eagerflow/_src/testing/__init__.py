"""The gradient checker and the other tools for tests."""
