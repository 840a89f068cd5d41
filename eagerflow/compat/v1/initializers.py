"""`compat.v1.initializers`: TensorFlow 1's defaults, with a dtype given in advance."""

from eagerflow._src.compat.v1.initializers import (
    Initializer,
    constant,
    glorot_normal,
    glorot_uniform,
    he_normal,
    he_uniform,
    identity,
    lecun_normal,
    lecun_uniform,
    ones,
    orthogonal,
    random_normal,
    random_uniform,
    truncated_normal,
    uniform_unit_scaling,
    variance_scaling,
    zeros,
)
from eagerflow._src.compat.v1.variables import global_variables_initializer as global_variables
from eagerflow._src.compat.v1.variables import local_variables_initializer as local_variables
from eagerflow._src.compat.v1.variables import tables_initializer
from eagerflow._src.compat.v1.variables import variables_initializer as variables
