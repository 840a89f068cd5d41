"""`tf.saved_model`."""

from typing import TYPE_CHECKING

from eagerflow._src.namespaces import lazy_names

if TYPE_CHECKING:
    from eagerflow._src.saving.assets import Asset
    from eagerflow._src.saving.exporting import SaveOptions, save
    from eagerflow._src.saving.loading import LoadOptions, load
    from eagerflow._src.saving.model_files import (
        ASSETS_DIRECTORY,
        ASSETS_KEY,
        CLASSIFY_INPUTS,
        CLASSIFY_METHOD_NAME,
        CLASSIFY_OUTPUT_CLASSES,
        CLASSIFY_OUTPUT_SCORES,
        DEFAULT_SERVING_SIGNATURE_DEF_KEY,
        GPU,
        PREDICT_INPUTS,
        PREDICT_METHOD_NAME,
        PREDICT_OUTPUTS,
        REGRESS_INPUTS,
        REGRESS_METHOD_NAME,
        REGRESS_OUTPUTS,
        SAVED_MODEL_FILENAME_PB,
        SAVED_MODEL_FILENAME_PBTXT,
        SAVED_MODEL_SCHEMA_VERSION,
        SERVING,
        TPU,
        TRAINING,
        VARIABLES_DIRECTORY,
        VARIABLES_FILENAME,
        contains_saved_model,
    )
    from eagerflow.saved_model import experimental
else:
    __getattr__, __dir__ = lazy_names(__name__)
