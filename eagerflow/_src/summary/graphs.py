"""Graphs for TensorBoard's graph tab."""

from __future__ import annotations

from typing import Any

from eagerflow._src.core.context import Recorder, state
from eagerflow._src.core.errors import UnimplementedError, locate
from eagerflow._src.core.graph import Graph
from eagerflow._src.formats import protos
from eagerflow._src.formats.graph_def import to_graph_def
from eagerflow._src.summary import encoding
from eagerflow._src.summary.recording import write
from eagerflow._src.summary.writers import defaults
from eagerflow._src.tracing.concrete import CALL_LISTENERS, ConcreteFunction


class _Collector(Recorder):
    """Holds the graphs of this thread's calls. Calls are only announced while something records."""

    def __init__(self) -> None:
        self.graphs: dict[Graph, None] = {}


def _collector() -> _Collector | None:
    return next((each for each in state.recorders if isinstance(each, _Collector)), None)


def _collect(function: ConcreteFunction) -> None:
    if (collector := _collector()) is not None:
        collector.graphs[function.graph] = None


CALL_LISTENERS.append(_collect)


def graph(graph_data: Any) -> bool:
    """Record a graph, such as a concrete function's, or a `GraphDef`, as the run's graph."""
    if not isinstance(graph_data, Graph | protos.GraphDef):
        raise ValueError(f"expected a graph or a GraphDef, got {graph_data!r:.80}")
    if defaults.writer is None or defaults.writer.events is None:
        return False
    graph_def = to_graph_def(graph_data) if isinstance(graph_data, Graph) else graph_data
    defaults.writer.events.write(protos.Event(graph_def=graph_def.SerializeToString()))
    return True


def trace_on(graph: bool = True, profiler: bool = False, profiler_outdir: Any = None) -> None:
    """Collect the graph of each `function` that is called, until `trace_export` or `trace_off`."""
    if profiler:
        raise locate(UnimplementedError("eagerflow does not write TensorBoard's profiles."))
    if graph and _collector() is None:
        state.recorders = (*state.recorders, _Collector())


def trace_off() -> None:
    """Stop collecting graphs, and forget them."""
    state.recorders = tuple([each for each in state.recorders if not isinstance(each, _Collector)])


def trace_export(name: str, step: Any = None, profiler_outdir: Any = None) -> None:
    """Record the graphs collected since `trace_on` under a tag, and stop collecting."""
    if (collector := _collector()) is None:
        raise ValueError("call trace_on() before trace_export()")
    run = protos.RunMetadata()
    for each in collector.graphs:
        run.function_graphs.add(pre_optimization_graph=to_graph_def(each))
    metadata = encoding.plugin_metadata("graph_run_metadata_graph")
    metadata.plugin_data.content = b"1"  # The version of the plugin's format.
    write(name, run.SerializeToString(), step, metadata)
    trace_off()
