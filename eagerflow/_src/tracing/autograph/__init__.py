"""Rewrites Python control flow so that it also works on symbolic tensors."""
