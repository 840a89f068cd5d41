"""`saved_model.signature_def_utils`."""

from eagerflow._src.compat.v1.saved_model import (
    build_signature_def,
    classification_signature_def,
    predict_signature_def,
    regression_signature_def,
)
