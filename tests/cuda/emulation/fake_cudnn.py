"""A stand-in for cuDNN's graphs, with the traps that a card has shown."""

import functools
import importlib.util
from types import SimpleNamespace

import numpy as np
from scipy import special

from eagerflow._src.ops.nn import convolution_ops
from tests.cuda.emulation import machine
from tests.cuda.emulation.machine import counts, state

_TYPES = {"HALF": "float16", "BFLOAT16": "bfloat16", "FLOAT": "float32"}
_WORKSPACE = 512
# Where the `gpu` extra is installed, the real front end validates each graph too.
real = importlib.import_module("cudnn") if importlib.util.find_spec("cudnn") else None


class Tensor:
    def __init__(self, dim=None, stride=None, data_type=None):
        self.dim, self.stride, self.data_type = dim, stride, data_type

    def _set(self, name, value):
        setattr(self, name, value)
        return self

    set_output = functools.partialmethod(_set, "is_output")
    set_dim = functools.partialmethod(_set, "dim")
    set_stride = functools.partialmethod(_set, "stride")
    set_data_type = functools.partialmethod(_set, "data_type")


def _convolution(kind, operands, shape, pre_padding, post_padding, stride, dilation):
    """Each has its channels second."""
    attrs = {
        "strides": stride,
        "dilations": dilation,
        "padding": list(zip(pre_padding, post_padding, strict=True)),
    }
    first, second = (np.moveaxis(x, 1, -1) for x in operands)
    if kind == "wgrad":
        wanted = (*shape[2:], shape[1], shape[0])
        filters = convolution_ops.CONVOLUTION_BY_FILTERS.impl(
            np, first, second, shape=wanted, **attrs
        )
        return [np.moveaxis(filters, (-1, -2), (0, 1))]
    op = convolution_ops.CONVOLUTION if kind == "fprop" else convolution_ops.CONVOLUTION_BY_INPUT
    attrs |= {"shape": (shape[0], *shape[2:], shape[1])} if kind == "dgrad" else {}
    return [np.moveaxis(op.impl(np, first, np.moveaxis(second, 0, -1), **attrs), -1, 1)]


def _scores(query, key, attn_scale, bias=0, use_causal_mask=False):
    scores = query @ key.mT * attn_scale + bias
    return (
        np.where(np.tri(*scores.shape[-2:], dtype=bool), scores, -np.inf)
        if use_causal_mask
        else scores
    )


def _attention(operands, shape, generate_stats, **options):
    scores = _scores(*operands[:2], **options)
    return [special.softmax(scores, -1) @ operands[2], special.logsumexp(scores, -1, keepdims=True)]


def _attention_gradients(operands, shape, **options):
    query, key, value, output, cotangent, statistics = operands
    weights = np.exp(_scores(query, key, **options) - statistics)
    slopes = weights * (cotangent @ value.mT - (output * cotangent).sum(-1, keepdims=True))
    slopes *= options["attn_scale"]
    return [slopes @ key, slopes.mT @ query, weights.mT @ cotangent]


class Graph:
    def __init__(self, handle, io_data_type, intermediate_data_type, compute_data_type):
        self.type, self.stage = io_data_type, 0

    tensor = staticmethod(Tensor)

    def _node(self, name, function, count, *operands, **options):
        self.name, self.function, self.operands, self.options = name, function, operands, options
        self.results = [Tensor() for _ in range(count)]
        return self.results if count > 1 else self.results[0]

    conv_fprop, conv_dgrad, conv_wgrad = (
        functools.partialmethod(node, f"conv_{kind}", functools.partial(_convolution, kind), 1)
        for node in [_node]
        for kind in ("fprop", "dgrad", "wgrad")
    )
    sdpa = functools.partialmethod(_node, "sdpa", _attention, 2)
    sdpa_backward = functools.partialmethod(_node, "sdpa_backward", _attention_gradients, 3)

    def _next_stage(self, stage, *arguments):
        assert self.stage == stage - 1
        self.stage = stage

    build_operation_graph, create_execution_plans, check_support, build_plans = (
        functools.partialmethod(advance, stage)
        for advance in [_next_stage]
        for stage in range(2, 6)
    )

    def validate(self):
        self._next_stage(1)
        if "refuses cudnn" in state.broken or (self.name, self.type) == ("sdpa_backward", "FLOAT"):
            raise RuntimeError("No valid engine configs")
        if "sdpa" in self.name:
            assert all(x.stride[-1] == 1 and not x.dim[-1] % 8 for x in self.operands[:3])
        if real is not None:
            self._validate_with_the_real_one()

    def _validate_with_the_real_one(self):
        types = real.data_type
        graph = real.pygraph(
            io_data_type=getattr(types, self.type),
            intermediate_data_type=types.FLOAT,
            compute_data_type=types.FLOAT,
            sm_version=state.capability,
        )

        def twin(x):
            is_tensor = isinstance(x, Tensor)
            return (
                graph.tensor(dim=x.dim, stride=x.stride, data_type=getattr(types, x.data_type))
                if is_tensor
                else x
            )

        made = getattr(graph, self.name)(
            *map(twin, self.operands), **{k: twin(x) for k, x in self.options.items()}
        )
        for tensor, x in zip(made if isinstance(made, list) else [made], self.results, strict=True):
            tensor.set_output(True).set_dim(x.dim).set_stride(x.stride)
            tensor.set_data_type(getattr(types, x.data_type))
        graph.validate()

    def get_workspace_size(self):
        return _WORKSPACE

    def execute(self, places, room, handle):
        assert self.stage == 5 and all(
            type(x) is int and not x % 16 for x in (*places.values(), room)
        )
        places = dict(places)

        def array(x):
            stride = x.stride
            if "conv" in self.name:  # It takes any strides, and then reads channels as the last.
                order = [0, *range(2, len(x.dim)), 1]
                stride = [
                    int(np.prod([x.dim[a] for a in order[order.index(n) + 1 :]]))
                    for n in range(len(x.dim))
                ]
            return machine.array_at(places[x], _TYPES[x.data_type], x.dim, stride)

        def value(x):
            return array(x).astype(np.float64) if isinstance(x, Tensor) else x

        def run():
            counts[self.name] += 1
            machine.array_at(room, np.uint8, [_WORKSPACE])[...] = 0xFF
            options = {name: value(x) for name, x in self.options.items()}
            with np.errstate(all="ignore"):
                results = self.function(
                    [*map(value, self.operands)], self.results[0].dim, **options
                )
                for tensor, result in zip(self.results, results, strict=True):
                    array(tensor)[...] = (
                        result[..., ::-1] if "garbles cudnn" in state.broken else result
                    )

        machine.enqueue(run, handle.stream)


cudnn = SimpleNamespace(
    create_handle=SimpleNamespace,
    set_stream=lambda handle, stream: setattr(handle, "stream", stream),
    pygraph=Graph,
    data_type=SimpleNamespace(**{name: name for name in _TYPES}),
    heur_mode=SimpleNamespace(A="A", FALLBACK="FALLBACK"),
)
