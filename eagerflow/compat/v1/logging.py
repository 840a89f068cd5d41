"""`logging`: the "tensorflow" logger of Python's logging module, which writes to stderr."""

from logging import DEBUG, ERROR, FATAL, INFO, WARN

from eagerflow._src.compat.v1.logging import (
    debug,
    error,
    fatal,
    get_logger,
    get_verbosity,
    info,
    log,
    set_verbosity,
    warn,
    warning,
)
