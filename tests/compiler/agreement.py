"""Checks the compiler against the interpreter on random graphs.

`python -m tests.compiler.agreement FIRST END` checks a long range of seeds, and prints failures.
"""

import argparse
import math
import random
import traceback
from contextlib import ExitStack, contextmanager, nullcontext
from unittest import mock

import numpy as np

from eagerflow._src.backends.cpu import codegen, contraction, cost_model, long_sums, nests, winograd
from eagerflow._src.backends.cpu.jit import Target
from eagerflow._src.compiler import fusion, kernels
from eagerflow._src.compiler.executable import Executable, own_cell
from eagerflow._src.compiler.interpreter import Interpreter
from eagerflow._src.compiler.partition import slots_of
from eagerflow._src.compiler.patterns import Form, Pattern
from eagerflow._src.core.settings import settings
from eagerflow._src.core.subgraph import FunctionGraph
from eagerflow._src.loops import fields
from tests.compiler.fenced import FencedStep, run_fenced
from tests.compiler.random_graphs import Edges, Products, Program
from tests.compiler.stretchy_graphs import Stretchy
from tests.modes import assert_agree, in_tier

# LLVM splits or joins vectors to suit the host, so any CPU can run each of these.
TARGETS = [Target(16, 16, 1), Target(32, 16, 2), Target(64, 32, 8)]
SMALL_LIMITS = {
    contraction: {"_CACHED_BYTES": 0, "_MOST_FETCHED_BYTES": 1000},
    cost_model: {
        "_CYCLES_PER_UNIT": 50,
        "_FIRST_CACHE_BYTES": 500,
        "_LONGEST_K": 32,
        "_PANEL_BYTES": 24 << 10,
        "_SUMS_BYTES": 4000,
        "_UNCUT_K": 16,
    },
    fields: {"_LARGE_FIELD": 100, "_LONG_REDUCTION": 100, "_ROWS_PER_PART": 3},
    fusion: {"_UNCACHED_FIELD": 100, "_NARROW_ROW": 4},
    nests: {"_MANY_POINTS": 100},
    long_sums: {"_LEAST_RATIO": 0, "_MANY_PRODUCTS": 0, "_MANY_TERMS": 4},
    winograd: {"_LEAST_MULTIPLICATIONS": 0, "_TRANSFORM_COST": 0},
}


@contextmanager
def small_limits(seed):
    """Makes small arrays take the paths that are meant for large ones, and draws their tilings."""
    draw = random.Random(seed).random
    choose, density = codegen.choose_tiling, kernels.density
    with ExitStack() as stack:
        if seed % 4 == 1:  # Tile even the smallest products, and skip zeros even if there are none.
            always = lambda *a: choose(*a[:-1], math.inf)  # noqa: E731
            stack.enter_context(mock.patch.object(codegen, "choose_tiling", always))
            stack.enter_context(mock.patch.object(kernels, "density", lambda x: density(x) / 2))
        drawn = {"_cycles": lambda tiling: draw(), "_shared": lambda *_: 1e4 * (draw() < 0.5)}
        stack.enter_context(mock.patch.multiple(cost_model, **drawn))
        for module, limits in SMALL_LIMITS.items():
            stack.enter_context(mock.patch.multiple(module, **limits))
        stack.enter_context(mock.patch.object(codegen, "_COMPILED", {}))
        stack.enter_context(mock.patch.object(settings, "cache_bytes", 0))
        yield


def check(seed):
    graph = FunctionGraph()
    with graph.tracing():
        program = (Products if seed % 4 == 1 else Edges if seed % 8 == 2 else Program)(seed, graph)
        graph.outputs = program.outputs
    body, arguments = graph.body(), program.arguments
    slots = slots_of(body)
    interpreter = Interpreter(own_cell)
    expected = interpreter.run(body, arguments)
    expected = [
        a.copy() for a in expected + [interpreter.written.get(s, s.cell.array) for s in slots]
    ]
    with small_limits(seed) if seed % 2 else nullcontext():
        if seed % 5:
            results = run_fenced(body, arguments, TARGETS[seed % 3], seed % 7 > 1)
        else:  # As users run it.
            with in_tier(compiled=True):
                executable = Executable(body)
                results = [*executable.run(arguments), *[slot.cell.array for slot in slots]]
            assert not body.nodes or all(v.program for v in executable.whole.variants.values())
    assert_agree(results, expected)
    for got, wanted in zip(results, expected, strict=True) if type(program) is Edges else ():
        np.testing.assert_array_equal(got.astype(np.float64), wanted.astype(np.float64))


def check_open(seed):
    """The same with extents. Gives how many sets of sizes one program served."""
    program = Stretchy(seed)
    body, calls = program.body, program.calls
    forms = [Form(tuple(a.shape for a in arrays), (), None) for arrays in calls]
    if not (pattern := Pattern(forms, {})):
        return 0
    served = 0
    with small_limits(seed) if seed % 2 else nullcontext():
        sizes = pattern.match(forms[-1])
        step = FencedStep(body, calls[-1], TARGETS[seed % 3], seed % 7 > 1, pattern, sizes)
        for form, arrays in zip(forms, calls, strict=True):
            sizes = pattern.match(form)
            if sizes and step.program.admits(*sizes) and (results := step.run(arrays, sizes)):
                assert_agree(results, Interpreter(own_cell).run(body, arrays))
                served += 1
    return served


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.compiler.agreement")
    parser.add_argument("first", type=int)
    parser.add_argument("end", type=int)
    parser.add_argument("--extents", action="store_true", help="with sizes that change")
    args, failures = parser.parse_args(), 0
    for seed in range(args.first, args.end):
        try:
            (check_open if args.extents else check)(seed)
        except Exception:
            failures += 1
            print(f"seed {seed}: {traceback.format_exc()}", flush=True)
    print(f"seeds {args.first} to {args.end}: {failures} failures")
    raise SystemExit(bool(failures))


if __name__ == "__main__":
    main()
