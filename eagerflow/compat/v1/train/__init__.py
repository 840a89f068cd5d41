"""`compat.v1.train`. Whatever reads or writes files loads on first use."""

from typing import TYPE_CHECKING

from eagerflow._src.namespaces import lazy_names

if TYPE_CHECKING:
    from eagerflow._src.compat.v1.summary import summary_iterator
    from eagerflow._src.compat.v1.train.averages import ExponentialMovingAverage
    from eagerflow._src.compat.v1.train.decays import (
        cosine_decay,
        cosine_decay_restarts,
        exponential_decay,
        inverse_time_decay,
        linear_cosine_decay,
        natural_exp_decay,
        piecewise_constant,
        piecewise_constant_decay,
        polynomial_decay,
    )
    from eagerflow._src.compat.v1.train.hooks import (
        CheckpointSaverHook,
        FeedFnHook,
        FinalOpsHook,
        LoggingTensorHook,
        NanLossDuringTrainingError,
        NanTensorHook,
        SecondOrStepTimer,
        SessionRunArgs,
        SessionRunContext,
        SessionRunHook,
        SessionRunValues,
        StepCounterHook,
        StopAtStepHook,
        SummarySaverHook,
    )
    from eagerflow._src.compat.v1.train.monitored import (
        ChiefSessionCreator,
        MonitoredSession,
        MonitoredTrainingSession,
        Scaffold,
        SingularMonitoredSession,
    )
    from eagerflow._src.compat.v1.train.optimizer import Optimizer
    from eagerflow._src.compat.v1.train.optimizers import (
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
    from eagerflow._src.compat.v1.train.queues import (
        batch,
        input_producer,
        match_filenames_once,
        range_input_producer,
        shuffle_batch,
        slice_input_producer,
        string_input_producer,
    )
    from eagerflow._src.compat.v1.train.runners import (
        QueueRunner,
        add_queue_runner,
        start_queue_runners,
    )
    from eagerflow._src.compat.v1.train.saver import (
        NewCheckpointReader,
        Saver,
        checkpoint_exists,
        export_meta_graph,
        import_meta_graph,
        init_from_checkpoint,
        remove_checkpoint,
    )
    from eagerflow._src.compat.v1.train.steps import (
        create_global_step,
        get_global_step,
        get_or_create_global_step,
        global_step,
    )
    from eagerflow._src.formats.protos import SaverDef
    from eagerflow.compat.v1.graph_util import write_graph

__getattr__, __dir__ = lazy_names(__name__, "eagerflow.train")
