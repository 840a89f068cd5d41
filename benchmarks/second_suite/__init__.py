"""The models of `benchmarks.general`, in each framework. They are not tuned to."""
