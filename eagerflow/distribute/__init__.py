"""Training on several processes or machines."""

from eagerflow._src.distribute.datasets import DistributedDataset, InputContext
from eagerflow._src.distribute.multi_worker import MultiWorkerMirroredStrategy
from eagerflow._src.distribute.strategy import (
    MirroredStrategy,
    OneDeviceStrategy,
    ReduceOp,
    ReplicaContext,
    Strategy,
    StrategyExtended,
    TPUStrategy,
    experimental_set_strategy,
    get_replica_context,
    get_strategy,
    has_strategy,
    in_cross_replica_context,
)
from eagerflow.distribute import experimental
