"""The options of sessions and runs. All but those that place work are performance hints."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import ClassVar


@dataclass(kw_only=True, slots=True)
class GPUOptions:
    """Hints about GPU memory, which are ignored."""

    allow_growth: bool = False
    allocator_type: str = ""
    force_gpu_compatible: bool = False
    per_process_gpu_memory_fraction: float = 0.0
    visible_device_list: str = ""


@dataclass(kw_only=True, slots=True)
class OptimizerOptions:
    """Hints about graph optimisation, which are ignored: every graph is compiled."""

    L0: ClassVar = -1
    L1: ClassVar = 0
    OFF: ClassVar = -1
    DEFAULT: ClassVar = 0
    ON_1: ClassVar = 1
    ON_2: ClassVar = 2

    do_common_subexpression_elimination: bool = False
    do_constant_folding: bool = False
    do_function_inlining: bool = False
    global_jit_level: int = 0
    opt_level: int = 0


@dataclass(kw_only=True, slots=True)
class GraphOptions:
    """Holds the `OptimizerOptions`."""

    optimizer_options: OptimizerOptions = field(default_factory=OptimizerOptions)


@dataclass(kw_only=True, slots=True)
class ConfigProto:
    """A session's options. `config.threading` sets the number of threads for the process."""

    allow_soft_placement: bool = False
    device_count: dict[str, int] = field(default_factory=dict)
    gpu_options: GPUOptions = field(default_factory=GPUOptions)
    graph_options: GraphOptions = field(default_factory=GraphOptions)
    inter_op_parallelism_threads: int = 0
    intra_op_parallelism_threads: int = 0
    log_device_placement: bool = False
    use_per_session_threads: bool = False


@dataclass(kw_only=True, slots=True)
class RunOptions:
    """Requests for profiling, which are ignored: `tf.profiler.experimental` times runs."""

    NO_TRACE: ClassVar = 0
    SOFTWARE_TRACE: ClassVar = 1
    HARDWARE_TRACE: ClassVar = 2
    FULL_TRACE: ClassVar = 3

    output_partition_graphs: bool = False
    report_tensor_allocations_upon_oom: bool = False
    trace_level: int = 0


class RunMetadata:
    """Where a run's profile would go. It stays empty."""
