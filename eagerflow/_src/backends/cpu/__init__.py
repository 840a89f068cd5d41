"""The CPU back end: kernels as explicit LLVM vector code, and the runtime that launches them."""
