"""`saved_model.tag_constants`."""

from eagerflow._src.saving.model_files import GPU, SERVING, TPU, TRAINING
