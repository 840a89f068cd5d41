"""Optimizers and the rest of what training loops need."""
