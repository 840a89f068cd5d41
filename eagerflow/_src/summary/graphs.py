"""Graphs for TensorBoard's graph tab."""

from __future__ import annotations

import warnings
from contextlib import suppress
from typing import Any, ClassVar

from eagerflow._src.core.context import Recorder, state
from eagerflow._src.core.errors import UnavailableError
from eagerflow._src.core.graph import Graph
from eagerflow._src.formats import protos
from eagerflow._src.formats.graph_def import to_graph_def
from eagerflow._src.profiler import control
from eagerflow._src.summary import encoding
from eagerflow._src.summary.recording import write
from eagerflow._src.summary.writers import defaults
from eagerflow._src.tracing.concrete import CALL_LISTENERS, ConcreteFunction


class _Collector(Recorder):
    """Holds the graphs of this thread's calls. Calls are only announced while something records."""

    def __init__(self) -> None:
        self.graphs: dict[Graph, None] = {}


class _Profiler:
    """Whether `trace_on` started the running profile. Unlike graphs, it covers all threads."""

    is_on: ClassVar = False

    @classmethod
    def stop(cls, save: bool) -> None:
        if cls.is_on:
            cls.is_on = False
            with suppress(UnavailableError):  # The user has stopped it.
                control.stop(save)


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
    """Collect the graph of each `function` that is called, or a profile, until `trace_export`."""
    if profiler and profiler_outdir is None:
        warnings.warn("trace_on got no profiler_outdir, so nothing is profiled", stacklevel=2)
    elif profiler and not _Profiler.is_on:
        control.start(profiler_outdir)
        _Profiler.is_on = True
    if graph and _collector() is None:
        state.recorders = (*state.recorders, _Collector())


def trace_off() -> None:
    """Stop collecting graphs and the profile, and forget them."""
    _Profiler.stop(save=False)
    state.recorders = tuple([each for each in state.recorders if not isinstance(each, _Collector)])


def trace_export(name: str, step: Any = None, profiler_outdir: Any = None) -> None:
    """Record the graphs collected since `trace_on` under a tag, write its profile, and stop."""
    if (collector := _collector()) is None and not _Profiler.is_on:
        raise ValueError("call trace_on() before trace_export()")
    if profiler_outdir is not None:
        warnings.warn("profiler_outdir counts only when it is given to trace_on", stacklevel=2)
    _Profiler.stop(save=True)
    if collector is None:
        return
    run = protos.RunMetadata()
    for each in collector.graphs:
        run.function_graphs.add(pre_optimization_graph=to_graph_def(each))
    metadata = encoding.plugin_metadata("graph_run_metadata_graph")
    metadata.plugin_data.content = b"1"  # The version of the plugin's format.
    write(name, run.SerializeToString(), step, metadata)
    trace_off()
