"""`contrib.training`."""

from eagerflow._src.compat.v1.contrib.hparams import HParams
