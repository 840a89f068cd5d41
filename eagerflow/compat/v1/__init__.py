"""TensorFlow 1's API: graphs, placeholders and sessions, on the same ops and compiler."""

from eagerflow import *

# isort: split
import eagerflow.compat.v1.nn  # Importing a submodule rebinds its name here.
import eagerflow.compat.v1.train
from eagerflow.compat.v1.graphs import (
    Graph,
    GraphKeys,
    add_to_collection,
    add_to_collections,
    disable_eager_execution,
    disable_v2_behavior,
    enable_eager_execution,
    enable_v2_behavior,
    get_collection,
    get_default_graph,
    group,
    no_op,
    placeholder,
    placeholder_with_default,
    reset_default_graph,
)
from eagerflow.compat.v1.session import Session, get_default_session
from eagerflow.compat.v1.spellings import reduce_max, reduce_mean, reduce_min, reduce_sum
from eagerflow.compat.v1.variables import (
    assign,
    assign_add,
    assign_sub,
    global_variables,
    global_variables_initializer,
    local_variables,
    local_variables_initializer,
    trainable_variables,
    variables_initializer,
)
from eagerflow.ops.exponentials import log
from eagerflow.ops.random import normal as random_normal
from eagerflow.ops.random import truncated_normal
from eagerflow.ops.random import uniform as random_uniform
from eagerflow.ops.random_streams import set_seed as set_random_seed
