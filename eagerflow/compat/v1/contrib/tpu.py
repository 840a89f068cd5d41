"""`contrib.tpu`, for estimators that run locally."""

from eagerflow._src.compat.v1.contrib.tpu import (
    InputPipelineConfig,
    RunConfig,
    TPUConfig,
    TPUEstimator,
    TPUEstimatorSpec,
)
