"""The CUDA back end: the same kernels as CUDA C, contractions through cuBLAS, one graph a step."""
