"""A saved model that is damaged, unsupported or beyond the limits is refused, and says why."""

import random
import shutil
from contextlib import suppress
from pathlib import Path

import pytest

import eagerflow as tf
from eagerflow._src.formats.attributes import attr_value
from eagerflow.compat import v1
from tests.saving.model_edits import edited, function_nodes

FIXTURES = Path(__file__).parents[1] / "fixtures" / "saved_models"


def in_session(folder):
    with v1.Graph().as_default(), v1.Session() as sess:
        v1.saved_model.load(sess, ["serve"], folder)


def copy(name, tmp_path):
    return shutil.copytree(FIXTURES / name, tmp_path / name)


def of_type(meta_graph, type):
    return [
        node
        for node in [*function_nodes(meta_graph), *meta_graph.graph_def.node]
        if node.op == type
    ]


@pytest.mark.parametrize("load", [tf.saved_model.load, in_session])
@pytest.mark.parametrize("name", ["objects", "session"])
def test_all_unknown_types_are_named_at_once(tmp_path, load, name):
    def change(meta_graph):
        for old, new in [("Tanh", "EagerPyFunc"), ("MatMul", "Mystery")]:
            for node in of_type(meta_graph, old):
                node.op = new

    with pytest.raises(tf.errors.NotFoundError, match=r"not supported: EagerPyFunc, Mystery\."):
        load(edited(copy(name, tmp_path), change))


@pytest.mark.parametrize(
    ("attribute", "value", "cause"),
    [("speed", 1, "'speed' is not supported"), ("transpose_a", "no", "not of the kind bool")],
)
def test_an_unknown_attribute_is_refused_on_loading(tmp_path, attribute, value, cause):
    def change(meta_graph):
        of_type(meta_graph, "MatMul")[0].attr[attribute].CopyFrom(attr_value(value))

    with pytest.raises(ValueError, match=rf"\(MatMul\).*{cause}"):
        tf.saved_model.load(edited(copy("objects", tmp_path), change))


@pytest.mark.parametrize(
    "file",
    ["saved_model.pb", "variables/variables.index", "variables/variables.data-00000-of-00001"],
)
@pytest.mark.parametrize("share", [0, 0.5])
def test_a_file_that_is_cut_short_is_noticed(tmp_path, file, share):
    path = copy("objects", tmp_path) / file
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    with pytest.raises(tf.errors.DataLossError, match=path.name):
        tf.saved_model.load(tmp_path / "objects")


def test_a_flipped_bit_in_our_own_graph_file_is_noticed(tmp_path):
    root = tf.Module()
    root.f = tf.function(lambda: tf.constant("text"), [])
    tf.saved_model.save(root, tmp_path)
    path = tmp_path / "saved_model.pb"
    path.write_bytes(path.read_bytes().replace(b"text", b"Text"))
    with pytest.raises(tf.errors.DataLossError, match=r"saved_model\.pb is damaged"):
        tf.saved_model.load(tmp_path)


@pytest.mark.parametrize("name", ["objects", "session"])
def test_random_damage_gives_only_errors_that_name_the_file(tmp_path, name):
    path, draws = copy(name, tmp_path) / "saved_model.pb", random.Random(0)
    whole, refused = path.read_bytes(), 0
    for _ in range(60):
        content = bytearray(whole)
        content[draws.randrange(len(content))] ^= 1 << draws.randrange(7)
        path.write_bytes(content)
        try:
            for signature in tf.saved_model.load(path.parent).signatures.values():
                assert signature.outputs is not None
        except (tf.errors.DataLossError, tf.errors.UnimplementedError) as error:
            assert name in str(error)
            refused += 1
    assert refused > 10


@pytest.mark.parametrize("load", [tf.saved_model.load, in_session])
@pytest.mark.parametrize("route", ["relative", "absolute", "link", "constant"])
def test_no_file_outside_the_folder_is_read(tmp_path, load, route):
    folder, outside = copy("session", tmp_path), tmp_path / "outside.txt"
    outside.write_text("a\n")

    def change(meta_graph):
        del meta_graph.collection_def["saved_model_assets"]
        source = of_type(meta_graph, "InitializeTableFromTextFileV2")[0].input[1]
        if route == "constant":
            (node,) = [node for node in meta_graph.graph_def.node if node.name == source]
            node.attr["value"].tensor.string_val[:] = [bytes(outside)]
        else:
            name = {"relative": "../../outside.txt", "absolute": str(outside), "link": "link"}[
                route
            ]
            meta_graph.asset_file_def.add(filename=name, tensor_info={"name": f"{source}:0"})

    with suppress(OSError):
        (folder / "assets" / "link").symlink_to(outside)
    if route == "link" and not (folder / "assets" / "link").is_symlink():
        pytest.skip("links need a privilege on Windows")
    with pytest.raises(tf.errors.DataLossError, match="outside the model's folder"):
        load(edited(folder, change))


def calls(depth, width, last):
    """Each function calls the next `width` times, and the last one calls `last`."""

    def change(meta_graph):
        of_type(meta_graph, "Tanh")[0].op = "f0"
        for n in range(depth):
            called = f"f{n + 1}" if n + 1 < depth else last
            nodes = [
                {"name": f"n{k}", "op": called, "input": [f"n{k - 1}:y:0" if k else "x"]}
                for k in range(width)
            ]
            signature = {
                "name": f"f{n}",
                "input_arg": [{"name": "x"}],
                "output_arg": [{"name": "y"}],
            }
            library = meta_graph.graph_def.library
            library.function.add(
                signature=signature, node_def=nodes, ret={"y": f"n{width - 1}:y:0"}
            )

    return change


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (calls(2, 1, "f0"), "calls itself"),
        (calls(5000, 1, "Tanh"), "nest more than 64 deep"),
        (calls(40, 2, "Tanh"), "more than 1,000,000 nodes"),
        (lambda x: setattr(x.object_graph_def.nodes[0].children[0], "node_id", 9999), "nowhere"),
    ],
)
def test_a_graph_beyond_the_limits_is_refused(tmp_path, change, cause):
    with pytest.raises(tf.errors.DataLossError, match=cause):
        tf.saved_model.load(edited(copy("objects", tmp_path), change))


def test_calls_within_the_limits_run(tmp_path):
    plain = tf.saved_model.load(FIXTURES / "objects").decode(tf.ones([1, 3]), 2)
    nested = tf.saved_model.load(edited(copy("objects", tmp_path), calls(60, 1, "Tanh")))
    assert nested.decode(tf.ones([1, 3]), 2).numpy().tolist() == plain.numpy().tolist()
