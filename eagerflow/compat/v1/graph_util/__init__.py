"""`graph_util`: importing, cutting and freezing `GraphDef`s."""

from eagerflow._src.compat.v1.graph_util.editing import (
    convert_variables_to_constants,
    extract_sub_graph,
    remove_training_nodes,
    write_graph,
)
from eagerflow._src.compat.v1.graph_util.importing import import_graph_def
