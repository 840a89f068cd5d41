"""`gfile`: the older names of `io.gfile`."""

from eagerflow.compat.namespaces import forwarding

_MOVED = """
    io.gfile.GFile FastGFile=io.gfile.GFile Open=io.gfile.GFile Copy=io.gfile.copy
    DeleteRecursively=io.gfile.rmtree Exists=io.gfile.exists Glob=io.gfile.glob
    IsDirectory=io.gfile.isdir ListDirectory=io.gfile.listdir MakeDirs=io.gfile.makedirs
    MkDir=io.gfile.mkdir Remove=io.gfile.remove Rename=io.gfile.rename Stat=io.gfile.stat
    Walk=io.gfile.walk
"""
__getattr__, __dir__ = forwarding(__name__, None, _MOVED)
