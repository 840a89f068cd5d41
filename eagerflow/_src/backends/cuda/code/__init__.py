"""Writes planned kernels as CUDA C."""
