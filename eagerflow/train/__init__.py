"""`tf.train`: checkpoints, example messages and moving averages."""

from typing import TYPE_CHECKING

from eagerflow._src.namespaces import lazy_names

if TYPE_CHECKING:
    from eagerflow._src.formats.protos import (
        BytesList,
        Example,
        Feature,
        FeatureList,
        FeatureLists,
        Features,
        FloatList,
        Int64List,
        SequenceExample,
    )
    from eagerflow._src.saving.checkpoint import Checkpoint, CheckpointOptions
    from eagerflow._src.saving.inspection import (
        checkpoints_iterator,
        list_variables,
        load_checkpoint,
        load_variable,
    )
    from eagerflow._src.saving.manager import CheckpointManager
    from eagerflow._src.saving.safetensors_files import load_safetensors, save_safetensors
    from eagerflow._src.saving.state_file import get_checkpoint_state, latest_checkpoint
    from eagerflow._src.saving.views import CheckpointView, TrackableView
    from eagerflow._src.train.coordinator import Coordinator
    from eagerflow._src.train.moving_average import ExponentialMovingAverage
else:
    __getattr__, __dir__ = lazy_names(__name__)
