"""A stand-in for the driver's bindings. Graphs run their nodes in the least likely valid order."""

import contextlib
import ctypes
import itertools
from types import SimpleNamespace

import numpy as np
from cuda.bindings import driver as real
from cuda.bindings import nvrtc as real_nvrtc
from cuda.pathfinder import DynamicLibNotFoundError

from eagerflow._src.backends.cuda.backend import may_have_a_card
from tests.cuda.emulation import machine
from tests.cuda.emulation.machine import counts, state

OK = real.CUresult.CUDA_SUCCESS
_objects, _handles = {}, itertools.count(1)
_checked = set()
_CAN_ASK_THE_BINDINGS = not may_have_a_card()


def _handle(kind, value):
    _objects[number := next(_handles)] = value
    return kind(number)


class Graph:
    def __init__(self):
        self.nodes, self.ends = {}, []  # Each node's action, and the nodes that it waits for.
        self.handle, self.conditions = _handle(real.CUgraph, self), {}

    def add(self, action, before=None):
        node = int(_handle(real.CUgraphNode, None))
        self.nodes[node] = action, self.ends if before is None else before
        self.ends = [node] if before is None else self.ends
        return node

    def actions(self):
        done = set()
        while len(done) < len(self.nodes):
            ready = [
                n for n, (_, before) in self.nodes.items() if n not in done and done >= set(before)
            ]
            done.add(ready[-1])
            yield self.nodes[ready[-1]][0]

    def run(self):
        for action in self.actions():
            action()


def _nodes(graph, given, count):
    nodes = [int(node) for node in given or ()]
    assert len(set(nodes)) == len(nodes) == count and set(nodes) <= set(graph.nodes)
    return nodes


def cuModuleLoadData(image):
    return (_handle(real.CUmodule, machine.kernels_of(*image.decode().split("\0"))),)


def cuModuleGetFunction(module, name):
    return (real.CUfunction(id(_objects[int(module)][name.decode()])),)


def cuLaunchKernel(function, blocks, _y, _z, threads, _v, _w, shared, stream, table, extra):
    kernel = machine.Kernel.by_handle[int(function)]
    assert kernel.device == machine.this_thread.device
    counts["launches"] += not int(stream)
    machine.enqueue(kernel.launching(blocks, threads, table), int(stream))


def cuMemcpyAsync(target, source, size, stream):
    def run():
        machine.array_at(target, np.uint8, [size])[...] = machine.array_at(source, np.uint8, [size])

    machine.enqueue(run, int(stream))


def cuStreamSynchronize(stream):
    counts["waits"] += 1
    machine.drain()


def cuStreamQuery(stream):
    return real.CUresult.CUDA_ERROR_NOT_READY if machine.advance() else None


def cuStreamBeginCapture(stream, mode, graph=None):
    assert int(stream) and int(stream) not in state.captures
    state.captures[int(stream)] = graph or Graph()


def cuStreamBeginCaptureToGraph(stream, graph, before, edges, count, mode):
    cuStreamBeginCapture(stream, mode, _objects[int(graph)])


def cuStreamEndCapture(stream):
    return (state.captures.pop(int(stream)).handle,)


def cuStreamGetCaptureInfo(stream):
    graph = state.captures[int(stream)]
    ends = list(map(real.CUgraphNode, graph.ends))
    return real.CUstreamCaptureStatus(1), 1, graph.handle, ends, [None] * len(ends), len(ends)


def cuStreamUpdateCaptureDependencies(stream, nodes, edges, count, flags):
    assert flags == real.CUstreamUpdateCaptureDependencies_flags.CU_STREAM_SET_CAPTURE_DEPENDENCIES
    graph = state.captures[int(stream)]
    graph.ends = _nodes(graph, nodes, count)


def cuCtxGetCurrent():
    return (real.CUcontext(1),)


def cuGraphConditionalHandleCreate(graph, context, default, flags):
    value = ctypes.c_uint32(0xFFFFFFFF)
    _objects[int(graph)].conditions[ctypes.addressof(value)] = value
    return (real.CUgraphConditionalHandle(ctypes.addressof(value)),)


def cuGraphAddNode(graph, before, edges, count, parameters):
    graph, wanted = _objects[int(graph)], parameters.conditional
    condition, bodies = graph.conditions[int(wanted.handle)], [Graph() for _ in range(wanted.size)]
    is_loop = wanted.type == real.CUgraphConditionalNodeType.CU_GRAPH_COND_TYPE_WHILE
    assert len(bodies) == 1 or not is_loop
    # The driver fills this field in, which is the one after the handle, the type and the size.
    handles = graph.conditions[id(bodies)] = (ctypes.c_uint64 * len(bodies))(
        *[int(x.handle) for x in bodies]
    )
    ctypes.c_uint64.from_address(wanted.getPtr() + 16).value = ctypes.addressof(handles)

    def run():
        while is_loop and condition.value:
            bodies[0].run()
        if not is_loop and condition.value < len(bodies):
            bodies[condition.value].run()

    return (real.CUgraphNode(graph.add(run, _nodes(graph, before, count))),)


def cuGraphInstantiate(graph, flags):
    if "graphs" in state.broken:
        return real.CUresult.CUDA_ERROR_NOT_SUPPORTED
    state.graph = _objects[int(graph)]
    return (_handle(real.CUgraphExec, list(state.graph.actions())),)


def cuGraphLaunch(executable, stream):
    counts["graphs"] += 1
    for action in _objects[int(executable)]:
        machine.enqueue(action, int(stream))


def cuGraphExecDestroy(executable):
    del _objects[int(executable)]


def cuGraphDestroy(graph):
    del _objects[int(graph)]


def _bound(name, function):
    def call(*args):
        assert machine.this_thread.has_context, "this thread has no current context"
        # The real bindings convert their arguments before they look for the driver.
        if _CAN_ASK_THE_BINDINGS and (form := (name, *map(type, args))) not in _checked:
            with contextlib.suppress(DynamicLibNotFoundError):
                getattr(real, name)(*args)
            _checked.add(form)
        outcome = function(*args)
        return (outcome,) if isinstance(outcome, real.CUresult) else (OK, *(outcome or ()))

    return call


driver = SimpleNamespace(
    **{name: getattr(real, name) for name in dir(real) if name.startswith("CU")},
    **{
        name: _bound(name, x)
        for name, x in list(globals().items())
        if name[:2] == "cu" and callable(x)
    },
)


def _compile(program, count, options):
    path = machine.built_module(program.source, [option.decode() for option in options])
    program.image = f"{path}\0{program.source}".encode()
    return (OK,)


def _fetch(program, room):
    room[:] = program.image
    return (OK,)


# Its "binary" is the path of the module for the host, and the source.
nvrtc = machine.like(
    real_nvrtc,
    nvrtcVersion=real_nvrtc.nvrtcVersion,
    nvrtcGetSupportedArchs=real_nvrtc.nvrtcGetSupportedArchs,
    nvrtcCreateProgram=lambda source, *rest: (OK, SimpleNamespace(source=source.decode())),
    nvrtcCompileProgram=_compile,
    nvrtcDestroyProgram=lambda program: (OK,),
    **{f"nvrtcGet{form}": _fetch for form in ("CUBIN", "PTX")},
    **{
        f"nvrtcGet{form}Size": lambda program: (OK, len(program.image)) for form in ("CUBIN", "PTX")
    },
)
