"""Tells the user's code, which is converted and guarded, from that of libraries."""

from __future__ import annotations

import functools
import os
import sysconfig

from eagerflow.core.source import OWN_FOLDERS

_LIBRARIES = (*OWN_FOLDERS, sysconfig.get_path("stdlib") + os.sep, "<frozen ", "<eagerflow ")


@functools.lru_cache(maxsize=4096)
def is_user_file(path: str) -> bool:
    """Whether code from this file is outside eagerflow, Python's library and installed packages."""
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(path.split(os.sep))
    return not is_installed and not path.startswith(_LIBRARIES)
