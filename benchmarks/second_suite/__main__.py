"""Measures one model on one engine, in a process of its own, and prints the result as JSON."""

import importlib
import json
import sys

from benchmarks.second_suite.workloads import WORKLOADS
from benchmarks.timing import seconds_per_call
from benchmarks.worker import ENGINES

(module, *arguments), workload = ENGINES[sys.argv[1]], WORKLOADS[sys.argv[2]]()
step = importlib.import_module(f"benchmarks.second_suite.{module}").build(workload, *arguments)
losses = [step(workload.x, workload.y) for _ in range(4)]
seconds = seconds_per_call(lambda: step(workload.x, workload.y), blocks=7)
print(json.dumps({"losses": losses, "seconds": seconds}))
