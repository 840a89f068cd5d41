"""Builds and runs one graph of cuDNN's."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from eagerflow._src.backends.cuda import backend
from eagerflow._src.backends.cuda.libraries.routines import Prepared, Strided

_TYPES = {"float16": "HALF", "bfloat16": "BFLOAT16", "float32": "FLOAT"}


@functools.cache
def _handle(card: Any) -> Any:
    return backend.library("cudnn").create_handle()


def prepared_graph(
    card: Any,
    operands: Sequence[Strided],
    results: Sequence[Strided],
    compute: Callable[..., Sequence[Any]],
) -> Prepared:
    """`compute(graph, *operands)` gives cuDNN's tensors for the results."""
    cudnn, handle = backend.library("cudnn"), _handle(card)

    def type_of(array: Strided) -> Any:
        return getattr(cudnn.data_type, _TYPES[array.dtype.name])

    wide = cudnn.data_type.FLOAT
    graph = cudnn.pygraph(
        handle=handle,
        io_data_type=type_of(operands[0]),
        intermediate_data_type=wide,
        compute_data_type=wide,
    )
    tensors = [
        graph.tensor(dim=list(x.shape), stride=list(x.strides), data_type=type_of(x))
        for x in operands
    ]
    for tensor, x in zip(compute(graph, *tensors), results, strict=True):
        tensor.set_output(True).set_dim(list(x.shape)).set_stride(list(x.strides))
        tensor.set_data_type(type_of(x))
        tensors.append(tensor)
    graph.validate()
    graph.build_operation_graph()
    graph.create_execution_plans([cudnn.heur_mode.A, cudnn.heur_mode.FALLBACK])
    graph.check_support()
    graph.build_plans()
    starts = [x.first_byte for x in (*operands, *results)]

    def call(addresses: Sequence[int], stream: int) -> None:
        cudnn.set_stream(handle, stream)
        places = {t: address + n for t, address, n in zip(tensors, addresses, starts, strict=False)}
        graph.execute(places, addresses[-1], handle=handle)

    return Prepared(int(graph.get_workspace_size()), call)
