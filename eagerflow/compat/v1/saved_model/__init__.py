"""`saved_model`, for sessions."""

from typing import TYPE_CHECKING

from eagerflow._src.namespaces import lazy_names

if TYPE_CHECKING:
    from eagerflow._src.compat.v1.saved_model import SavedModelBuilder as Builder
    from eagerflow._src.compat.v1.saved_model import (
        build_signature_def,
        build_tensor_info,
        classification_signature_def,
        get_tensor_from_tensor_info,
        load,
        predict_signature_def,
        regression_signature_def,
        simple_save,
    )
    from eagerflow._src.saving.loading import load as load_v2
    from eagerflow._src.saving.model_files import LEGACY_INIT_OP_KEY, MAIN_OP_KEY
    from eagerflow._src.saving.model_files import (
        contains_saved_model as maybe_saved_model_directory,
    )
    from eagerflow.compat.v1.saved_model import (
        builder,
        constants,
        loader,
        main_op,
        signature_constants,
        signature_def_utils,
        tag_constants,
        utils,
    )

__getattr__, __dir__ = lazy_names(__name__, "eagerflow.saved_model")
