"""`tf.saved_model`."""

from eagerflow._src.saving.exporting import (
    DEFAULT_SERVING_SIGNATURE_DEF_KEY,
    SERVING,
    SaveOptions,
    save,
)
from eagerflow._src.saving.loading import LoadOptions, load
from eagerflow._src.saving.model_files import contains_saved_model
