"""Checks that compiled code is what ran."""

from contextlib import contextmanager
from pathlib import Path
from unittest import mock

from eagerflow._src.compiler.executable import HostStep
from eagerflow._src.compiler.partition import NATIVE_DTYPES
from eagerflow._src.compiler.segment import Segment
from eagerflow._src.compiler.variant import Variant

# The ops that have no native form, or whose shapes depend on the data.
INTERPRETED_OPS = set(Path(__file__).with_name("interpreted_ops.txt").read_text().split())


@contextmanager
def compiled_code_runs(device="/device:CPU:0"):
    """In the block, only listed ops and those on strings or complex numbers are interpreted."""
    devices, interpreted = set(), []
    run, step, interpret = Variant.run, HostStep.run, Segment._interpret

    def run_noted(variant, *arguments):
        outcome = run(variant, *arguments)
        devices.update([variant.backend.name] * (type(outcome) is tuple))
        return outcome

    def step_noted(host_step, arrays):
        interpreted.append(host_step.node)
        return step(host_step, arrays)

    def interpret_noted(segment, *arguments):
        interpreted.extend(segment.body.nodes)
        return interpret(segment, *arguments)

    with (
        mock.patch.object(Variant, "run", run_noted),
        mock.patch.object(HostStep, "run", step_noted),
        mock.patch.object(Segment, "_interpret", interpret_noted),
    ):
        yield
    plain = [n for n in interpreted if {t.dtype for t in (*n.inputs, *n.outputs)} <= NATIVE_DTYPES]
    # A large variable is read where it is used, so as not to be copied.
    used = {tensor for node in interpreted for tensor in node.operands}
    plain = [n for n in plain if not (n.type == "ReadVariableOp" and n.outputs[0] in used)]
    assert not {node.type for node in plain} - INTERPRETED_OPS
    assert devices <= {device}
