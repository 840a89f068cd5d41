"""What Keras takes from a back end. It imports `layer` and `trainer` by itself, later."""

from keras.src.backend.common.name_scope import name_scope

from eagerflow import device as device_scope
from keras_eagerflow.src import ops, random, rnn
from keras_eagerflow.src.symbolic import compute_output_spec
from keras_eagerflow.src.variable import Variable

IS_THREAD_SAFE = False  # Or Keras would hand each batch's logs to a thread, which is slower.
SUPPORTS_COMPLEX_DTYPES = True
SUPPORTS_GRADIENT = True
SUPPORTS_RAGGED_TENSORS = False
SUPPORTS_SPARSE_TENSORS = True

distribution_lib = None
