"""Ops that check values or read the clock."""
