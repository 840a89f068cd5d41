"""`tf.saved_model`."""

from eagerflow.saving.exporting import DEFAULT_SERVING_SIGNATURE_DEF_KEY, SERVING, SaveOptions, save
from eagerflow.saving.loading import LoadOptions, load
from eagerflow.saving.model_files import contains_saved_model
