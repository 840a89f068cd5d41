"""`tf.initializers`."""

from eagerflow._src.ops.nn.initializers import (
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
from eagerflow._src.ops.nn.initializers import Constant as constant
from eagerflow._src.ops.nn.initializers import GlorotNormal as glorot_normal
from eagerflow._src.ops.nn.initializers import GlorotUniform as glorot_uniform
from eagerflow._src.ops.nn.initializers import HeNormal as he_normal
from eagerflow._src.ops.nn.initializers import HeUniform as he_uniform
from eagerflow._src.ops.nn.initializers import Identity as IdentityInitializer
from eagerflow._src.ops.nn.initializers import Identity as identity
from eagerflow._src.ops.nn.initializers import LecunNormal as lecun_normal
from eagerflow._src.ops.nn.initializers import LecunUniform as lecun_uniform
from eagerflow._src.ops.nn.initializers import Ones as ones
from eagerflow._src.ops.nn.initializers import Orthogonal as OrthogonalInitializer
from eagerflow._src.ops.nn.initializers import Orthogonal as orthogonal
from eagerflow._src.ops.nn.initializers import RandomNormal as random_normal
from eagerflow._src.ops.nn.initializers import RandomUniform as random_uniform
from eagerflow._src.ops.nn.initializers import TruncatedNormal as truncated_normal
from eagerflow._src.ops.nn.initializers import VarianceScaling as variance_scaling
from eagerflow._src.ops.nn.initializers import Zeros as zeros
