"""Changes to a saved model's graph file."""

from pathlib import Path

from eagerflow._src.formats import protos
from eagerflow._src.formats.graph_def_exact import EXACT_FUNCTION


def edited(folder, change):
    """`change` gets the `MetaGraphDef`."""
    path = Path(folder) / "saved_model.pb"
    model = protos.SavedModel.FromString(path.read_bytes())
    change(model.meta_graphs[0])
    path.write_bytes(model.SerializeToString())
    return folder


def function_nodes(meta_graph):
    return [node for each in meta_graph.graph_def.library.function for node in each.node_def]


def without_exact_forms(folder):
    """Then eagerflow runs the nodes that TensorFlow would."""
    return edited(folder, lambda x: [n.attr.pop(EXACT_FUNCTION, None) for n in function_nodes(x)])
