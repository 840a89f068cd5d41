"""`compat.v1.train`. Whatever reads or writes files loads on first use."""

from eagerflow.compat.namespaces import forwarding as _forwarding
from eagerflow.compat.v1.train.optimizer import Optimizer
from eagerflow.compat.v1.train.optimizers import (
    AdadeltaOptimizer,
    AdagradOptimizer,
    AdamOptimizer,
    FtrlOptimizer,
    GradientDescentOptimizer,
    MomentumOptimizer,
    ProximalAdagradOptimizer,
    ProximalGradientDescentOptimizer,
    RMSPropOptimizer,
)
from eagerflow.compat.v1.train.steps import (
    create_global_step,
    get_global_step,
    get_or_create_global_step,
    global_step,
)

_OWN = {
    "decays": """cosine_decay cosine_decay_restarts exponential_decay inverse_time_decay
        linear_cosine_decay natural_exp_decay piecewise_constant piecewise_constant_decay
        polynomial_decay""",
    "saver": """NewCheckpointReader Saver checkpoint_exists export_meta_graph
        import_meta_graph init_from_checkpoint remove_checkpoint""",
    "averages": "ExponentialMovingAverage",
    "hooks": """CheckpointSaverHook FeedFnHook FinalOpsHook LoggingTensorHook
        NanLossDuringTrainingError NanTensorHook SecondOrStepTimer SessionRunArgs SessionRunContext
        SessionRunHook SessionRunValues StepCounterHook StopAtStepHook SummarySaverHook""",
    "monitored": """ChiefSessionCreator MonitoredSession MonitoredTrainingSession Scaffold
        SingularMonitoredSession""",
    "queues": """batch input_producer match_filenames_once range_input_producer shuffle_batch
        slice_input_producer start_queue_runners string_input_producer""",
}
_MOVED = """
    compat.v1.graph_util.write_graph compat.v1.summary.summary_iterator
    formats.protos.SaverDef
""" + " ".join(f"compat.v1.train.{file}.{x}" for file, names in _OWN.items() for x in names.split())
__getattr__, __dir__ = _forwarding(__name__, "eagerflow.train", _MOVED)
