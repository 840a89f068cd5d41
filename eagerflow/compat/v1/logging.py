"""`logging`: the "tensorflow" logger of Python's logging module, which writes to stderr."""

from logging import DEBUG, ERROR, FATAL, INFO, WARN

from eagerflow._src.compat.v1.logging import (
    TaskLevelStatusMessage,
    debug,
    error,
    fatal,
    flush,
    get_logger,
    get_verbosity,
    info,
    log,
    log_every_n,
    log_first_n,
    log_if,
    set_verbosity,
    vlog,
    warn,
    warning,
)
