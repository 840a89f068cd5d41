"""The workloads in each framework. `build(workload, mode)` gives `step(x, y) -> float`."""
