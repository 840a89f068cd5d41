"""`logging`: the "tensorflow" logger of Python's logging module, which writes to stderr."""

from __future__ import annotations

import collections
import logging as _logging
from typing import Any

from eagerflow._src.core.source import user_line

_logger = _logging.getLogger("tensorflow")
if not _logger.hasHandlers():
    _handler = _logging.StreamHandler()
    _handler.setFormatter(_logging.Formatter(_logging.BASIC_FORMAT))
    _logger.addHandler(_handler)

debug, info, error, fatal = _logger.debug, _logger.info, _logger.error, _logger.critical
warn = warning = _logger.warning
log, set_verbosity, get_verbosity = _logger.log, _logger.setLevel, _logger.getEffectiveLevel
vlog = log
_calls: collections.Counter[object] = collections.Counter()  # For each line that logs.


def _calls_so_far() -> int:
    _calls[line := user_line()] += 1
    return _calls[line] - 1


def log_if(level: int, msg: str, condition: Any, *args: Any) -> None:
    """Log if `condition` holds."""
    if condition:
        log(level, msg, *args)


def log_every_n(level: int, msg: str, n: int, *args: Any) -> None:
    """Log on the calling line's first call, and on each `n`th one after."""
    log_if(level, msg, _calls_so_far() % n == 0, *args)


def log_first_n(level: int, msg: str, n: int, *args: Any) -> None:
    """Log on the calling line's first `n` calls."""
    log_if(level, msg, _calls_so_far() < n, *args)


def flush() -> None:
    """Write out what the logger's handlers hold."""
    for handler in _logger.handlers:
        handler.flush()


TaskLevelStatusMessage = error


def get_logger() -> _logging.Logger:
    """The logger that `compat.v1.logging` writes to. eagerflow's own warnings use `warnings`."""
    return _logger
