"""`tf.initializers`."""

from eagerflow.ops.initializers import (
    Constant,
    GlorotNormal,
    GlorotUniform,
    HeNormal,
    HeUniform,
    Identity,
    Initializer,
    LecunNormal,
    LecunUniform,
    Ones,
    Orthogonal,
    RandomNormal,
    RandomUniform,
    TruncatedNormal,
    VarianceScaling,
    Zeros,
    deserialize,
    get,
    serialize,
)
from eagerflow.ops.initializers import Constant as constant
from eagerflow.ops.initializers import GlorotNormal as glorot_normal
from eagerflow.ops.initializers import GlorotUniform as glorot_uniform
from eagerflow.ops.initializers import HeNormal as he_normal
from eagerflow.ops.initializers import HeUniform as he_uniform
from eagerflow.ops.initializers import Identity as IdentityInitializer
from eagerflow.ops.initializers import Identity as identity
from eagerflow.ops.initializers import LecunNormal as lecun_normal
from eagerflow.ops.initializers import LecunUniform as lecun_uniform
from eagerflow.ops.initializers import Ones as ones
from eagerflow.ops.initializers import Orthogonal as OrthogonalInitializer
from eagerflow.ops.initializers import Orthogonal as orthogonal
from eagerflow.ops.initializers import RandomNormal as random_normal
from eagerflow.ops.initializers import RandomUniform as random_uniform
from eagerflow.ops.initializers import TruncatedNormal as truncated_normal
from eagerflow.ops.initializers import VarianceScaling as variance_scaling
from eagerflow.ops.initializers import Zeros as zeros
