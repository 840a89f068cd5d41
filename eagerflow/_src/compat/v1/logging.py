"""`logging`: the "tensorflow" logger of Python's logging module, which writes to stderr."""

from __future__ import annotations

import logging as _logging

_logger = _logging.getLogger("tensorflow")
if not _logger.hasHandlers():
    _handler = _logging.StreamHandler()
    _handler.setFormatter(_logging.Formatter(_logging.BASIC_FORMAT))
    _logger.addHandler(_handler)

debug, info, error, fatal = _logger.debug, _logger.info, _logger.error, _logger.critical
warn = warning = _logger.warning
log, set_verbosity, get_verbosity = _logger.log, _logger.setLevel, _logger.getEffectiveLevel


def get_logger() -> _logging.Logger:
    """The logger that `compat.v1.logging` writes to. eagerflow's own warnings use `warnings`."""
    return _logger
