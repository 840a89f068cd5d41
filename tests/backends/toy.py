"""A third back end, which runs each kernel in NumPy for all its points at once."""

import numpy as np
from scipy import special

from eagerflow._src.compiler.schedule import Choose, Copy, Invoke, Repeat
from eagerflow._src.core.backend import Backend, DeviceArray
from eagerflow._src.loops.fields import compute_type

FUNCTIONS = {
    "sub": np.subtract, "mul": np.multiply, "rem": np.fmod, "neg": np.negative, "select": np.where,
    "and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor, "shl": np.left_shift,
    "shr": np.right_shift, "lt": np.less, "le": np.less_equal, "eq": np.equal, "ne": np.not_equal,
    "max": np.maximum, "min": np.minimum, "fma": lambda x, y, z: x * y + z, "erf": special.erf,
    "erfc": special.erfc, "lgamma": special.gammaln,
    "div": lambda x, y: x / y if x.dtype.kind == "f" else (x - np.fmod(x, y)) // y,
}  # fmt: skip


class FailedCheckError(Exception):
    pass


def function(name):
    return FUNCTIONS.get(name) or getattr(np, name)


def launch(kernel, memory):
    arrays = [block.view(dtype) for block, dtype in zip(memory, kernel.buffer_types, strict=True)]
    axes = kernel.axes + kernel.inner_axes
    shape, values = [axis.extent for axis in axes], {}
    counters = dict(zip(axes, np.indices(shape, sparse=True), strict=True))
    # The inner loops become one last axis.
    outer, inner = shape[: len(kernel.axes)], shape[len(kernel.axes) :]
    flat = (*outer, int(np.prod(inner)))

    def at(index, *more):
        place = sum(counters[axis] * step for axis, step in index.terms.items()) + index.constant
        return np.broadcast_to(place, shape).reshape(flat) + sum(values[node] for node in more)

    def value(node, args):
        if node.kind == "const":
            return np.full(flat, node.detail, node.dtype)
        if node.kind == "position":
            return at(node.detail)
        if node.kind == "load":
            return arrays[node.detail[0]][at(node.detail[1], *node.args)]
        if node.kind == "check" and not args[0].all():
            raise FailedCheckError(node.detail)
        if node.kind in ("cast", "check"):
            return args[-1].astype(node.dtype)
        if node.kind == "bitcast":
            return args[0].view(node.dtype)
        if node.kind in ("reduce", "contract"):
            how, terms = (node.detail[0], args[0]) if len(args) == 1 else ("add", np.prod(args, 0))
            return np.broadcast_to(function(how).reduce(terms, -1, keepdims=True), flat)
        return function(node.detail if node.kind == "call" else node.kind)(*args)

    for node in kernel.nodes:
        values[node] = value(node, [values[a] for a in node.args]).astype(compute_type(node.dtype))
    for target, result, _, combine in kernel.stores:
        array, place = arrays[target.detail[0]], at(target.detail[1], *target.args)
        if combine:
            function(combine).at(array, place[..., 0], values[result][..., 0].astype(array.dtype))
        else:
            array[place] = values[result]


class Program:
    size = 0

    def __init__(self, toy, lowered, cells):
        self.toy, self.lowered, self.cells = toy, lowered, [cells[s] for s in lowered.slots]

    def run(self, arrays, entry):
        operands = [np.array(x, order="C") for x in [*arrays, *[c.get() for c in self.cells]]]
        operands += [np.empty(field.shape, field.dtype) for field in self.lowered.results]
        self.operands, self.memory = operands, {}
        try:
            with np.errstate(all="ignore"):
                self.run_steps(self.lowered.steps)
        except FailedCheckError as failure:
            return failure.args[0]
        held = [self.toy.holding(array) for array in operands[len(arrays) :]]
        for cell, array in zip(self.cells, held, strict=False):
            cell.array = array
        return tuple(held[len(self.cells) :])

    def block(self, buffer):
        given = buffer.constant if buffer.operand is None else self.operands[buffer.operand]
        if given is None:
            return self.memory.setdefault(buffer, np.zeros(buffer.size, np.uint8))
        return np.ravel(given).view(np.uint8)

    def run_steps(self, steps):
        for step in steps:
            if isinstance(step, Copy):
                self.block(step.target)[:] = self.block(step.source)
            elif isinstance(step, Repeat):
                while self.run_steps(step.test) or self.block(step.flag).any():
                    self.run_steps(step.body)
            elif isinstance(step, Choose):
                arm = self.block(step.selector).view(np.uint32)[0]
                self.run_steps(step.arms[min(arm, len(step.arms) - 1)])
            elif isinstance(step, Invoke):
                step.routine(*map(self.block, step.buffers))
            else:
                launch(step.kernel, list(map(self.block, step.buffers)))


class Toy(Backend):
    @staticmethod
    def survey():
        return 1, "There is one toy."

    def holding(self, array):
        return DeviceArray(self, np.asarray(array), np.shape(array), np.asarray(array).dtype)

    def run_op(self, op, arrays, attrs):
        result = op.impl(np, *map(np.asarray, arrays), **attrs)
        return [*map(self.holding, result)] if isinstance(result, list) else self.holding(result)

    def compile(self, lowered, cells):
        return Program(self, lowered, cells)
