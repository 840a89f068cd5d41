"""`estimator`: training, evaluating and predicting with a `model_fn`."""

from typing import TYPE_CHECKING

from eagerflow._src.namespaces import lazy_names

if TYPE_CHECKING:
    from eagerflow._src.compat.v1.estimator import Estimator, EstimatorSpec, ModeKeys, RunConfig
else:
    __getattr__, __dir__ = lazy_names(__name__)
