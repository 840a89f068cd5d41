"""IDX files, the format of MNIST."""

from eagerflow._src.formats.idx import find, parse
