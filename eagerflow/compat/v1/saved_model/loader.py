"""`saved_model.loader`."""

from eagerflow._src.compat.v1.saved_model import load
from eagerflow._src.saving.model_files import contains_saved_model as maybe_saved_model_directory
