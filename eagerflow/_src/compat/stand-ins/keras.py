"""What `import keras` finds in a worker whose parent called `install_as_tensorflow`."""

from eagerflow._src.compat.aliases import replace_stand_in

replace_stand_in("keras")
