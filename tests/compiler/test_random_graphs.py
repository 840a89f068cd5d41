"""The compiler agrees with the interpreter. EAGERFLOW_RANDOM_GRAPHS sets how many are drawn."""

import os

import pytest

from eagerflow.compiler.cpu.jit import Target
from eagerflow.compiler.executable import Executable, own_cell
from eagerflow.compiler.interpreter import Interpreter
from eagerflow.compiler.partition import slots_of
from eagerflow.core.subgraph import FunctionGraph
from tests.compiler.fenced import run_fenced
from tests.compiler.random_graphs import Program
from tests.modes import assert_agree, in_tier

# LLVM splits or joins vectors to suit the host, so any CPU can run each of these.
TARGETS = [Target(16, 16, 1), Target(32, 16, 2), Target(64, 32, 8)]


@pytest.mark.parametrize("seed", range(int(os.environ.get("EAGERFLOW_RANDOM_GRAPHS", "300"))))
def test_native_code_gives_the_interpreters_values(seed):
    graph = FunctionGraph()
    with graph.tracing():
        program = Program(seed, graph)
        graph.outputs = program.outputs
    body, arguments = graph.body(), program.arguments
    slots = slots_of(body)
    interpreter = Interpreter(own_cell)
    expected = interpreter.run(body, arguments)
    expected = [
        a.copy() for a in expected + [interpreter.written.get(s, s.cell.array) for s in slots]
    ]

    assert_agree(run_fenced(body, arguments, TARGETS[seed % 3], seed % 4 > 0), expected)
    with in_tier(compiled=True):
        executable = Executable(body)
        results = executable.run(arguments)
    assert not body.nodes or all(v.program for v in executable.whole.variants.values())
    assert_agree([*results, *[slot.cell.array for slot in slots]], expected)
