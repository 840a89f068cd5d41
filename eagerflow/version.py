"""`tf.version`."""

from eagerflow import __version__

VERSION = __version__
