"""Local files and folders, with TensorFlow's names and error classes."""

from eagerflow._src.io.gfile import (
    FileStatistics,
    GFile,
    copy,
    exists,
    get_registered_schemes,
    glob,
    isdir,
    join,
    listdir,
    makedirs,
    mkdir,
    remove,
    rename,
    rmtree,
    stat,
    walk,
)
