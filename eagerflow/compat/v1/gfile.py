"""`gfile`: the older names of `io.gfile`."""

from typing import TYPE_CHECKING

from eagerflow._src.namespaces import lazy_names

if TYPE_CHECKING:
    from eagerflow.io.gfile import GFile
    from eagerflow.io.gfile import GFile as FastGFile
    from eagerflow.io.gfile import GFile as Open
    from eagerflow.io.gfile import copy as Copy
    from eagerflow.io.gfile import exists as Exists
    from eagerflow.io.gfile import glob as Glob
    from eagerflow.io.gfile import isdir as IsDirectory
    from eagerflow.io.gfile import listdir as ListDirectory
    from eagerflow.io.gfile import makedirs as MakeDirs
    from eagerflow.io.gfile import mkdir as MkDir
    from eagerflow.io.gfile import remove as Remove
    from eagerflow.io.gfile import rename as Rename
    from eagerflow.io.gfile import rmtree as DeleteRecursively
    from eagerflow.io.gfile import stat as Stat
    from eagerflow.io.gfile import walk as Walk
else:
    __getattr__, __dir__ = lazy_names(__name__)
