"""Models that TensorFlow saved give its results here. fixtures/write_saved_models.py made them."""

from pathlib import Path

import numpy as np
import pytest

import eagerflow as tf
from eagerflow._src.formats import protos
from eagerflow.compat import v1
from tests.modes import assert_agree, in_tier
from tests.saving.model_edits import without_exact_forms

FOLDER = Path(__file__).parents[1] / "fixtures" / "saved_models"
EXPECTED = dict(np.load(FOLDER / "expected.npz"))
X, WORDS = tf.constant(EXPECTED["x"]), [["the", "cat", "sat"], ["dog", "", ""]]


@pytest.fixture(params=["as saved", "saved again", "as TensorFlow would read it"])
def objects(request, tmp_path):
    loaded = tf.saved_model.load(FOLDER / "objects")
    if request.param == "as saved":
        return loaded
    tf.saved_model.save(loaded, tmp_path)
    return tf.saved_model.load(
        tmp_path if "again" in request.param else without_exact_forms(tmp_path)
    )


def test_a_function_picks_its_trace_and_changes_its_variables(objects):
    assert_agree(objects(X)["y"], EXPECTED["call"])
    assert [objects(X, 3, training=True)["mode"][0].numpy(), objects(X)["mode"][1]] == [True, None]
    assert objects.parts["counts"][0] is None
    assert objects.parts["counts"][1].numpy() == 5
    with pytest.raises(ValueError, match="was not saved for"):
        objects(X, 4)


@pytest.mark.parametrize("compiled", [False, True])
def test_loops_branches_and_growing_lists(objects, compiled):
    with in_tier(compiled):
        assert_agree(objects.decode(X, 5), EXPECTED["decode"])
        served = objects.signatures["decode"](x=X, most=tf.constant(2))
    assert_agree(served["output_0"], EXPECTED["decode"][:2])


def test_tables_assets_and_ragged_values(objects):
    ids, text = objects.ids(["The cat", "a dog sat"])
    assert ids.row_splits.numpy().tolist() == [0, 2, 5]
    assert_agree(ids.flat_values, EXPECTED["ids"])
    assert text.numpy() == Path(objects.words).read_bytes() == b"the\ncat\nsat\n"
    assert [objects.count(["cat", "owl"]).numpy().tolist() for _ in "ab"] == [[6, 1], [7, 2]]
    rows = tf.ragged.constant([[[1.0], []], [[2.0, 3.0]]])
    assert objects.doubled(rows).to_list() == [[[2], []], [[4, 6]]]


@pytest.mark.parametrize("wrap", [lambda step: step, tf.function], ids=["eager", "traced"])
def test_gradients_are_tensorflows_with_its_custom_ones(wrap):
    model = tf.saved_model.load(FOLDER / "objects")

    def gradients():
        with tf.GradientTape(persistent=True) as tape:
            results = model(X)["y"], model.decode(X, 5)
        return [tape.gradient(y, model.w) for y in results]

    assert_agree(wrap(gradients)(), [EXPECTED["call_gradient"], EXPECTED["decode_gradient"]])


def test_an_exported_keras_model_is_compiled_and_can_be_tuned():
    model, clips = tf.saved_model.load(FOLDER / "keras_layers"), tf.constant(EXPECTED["clips"])
    with in_tier(compiled=True):
        assert_agree(model.serve(clips), EXPECTED["keras"])
    assert model.serve.get_concrete_function().executable.whole
    optimizer = tf.optimizers.SGD(0.1)

    @tf.function
    def step():
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(model.serve(clips) ** 2)
        optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
        return loss

    assert step() > step()


def test_a_model_of_tensorflow_1_has_signatures_and_can_be_pruned(tmp_path):
    model, words = tf.saved_model.load(FOLDER / "session"), tf.constant(WORDS)
    assert_agree(model.signatures["serving_default"](words=words)["y"], EXPECTED["session"])
    pruned = model.prune(["words:0", "flipped:0"], {"y": "y:0"})
    with tf.GradientTape() as tape:
        y = pruned(words, tf.constant(True))["y"]
    assert_agree(y, EXPECTED["flipped"])
    assert all(g is not None for g in tape.gradient(y, model.variables))
    tf.saved_model.save(model, tmp_path)
    assert_agree(
        tf.saved_model.load(tmp_path).signatures["serving_default"](words)["y"], EXPECTED["session"]
    )


def test_a_graph_with_frames_imports_into_a_function():
    model = protos.SavedModel.FromString((FOLDER / "session" / "saved_model.pb").read_bytes())
    with v1.Graph().as_default(), v1.Session() as sess:
        v1.saved_model.load(sess, ["serve"], FOLDER / "session")
        frozen = v1.graph_util.convert_variables_to_constants(
            sess, model.meta_graphs[0].graph_def, ["y"]
        )
    (lookup,) = [node for node in frozen.node if node.op == "LookupTableFindV2"]
    ids = {f"{lookup.name}:0": tf.constant([[0, 1, 2], [3, 3, 3]], tf.int64)}
    lookup.CopyFrom(
        v1.NodeDef(name=lookup.name, op="Placeholder", attr={"dtype": lookup.attr["Tout"]})
    )
    frozen = v1.graph_util.extract_sub_graph(frozen, ["y"])
    run = tf.function(
        lambda words: tf.import_graph_def(frozen, ids | {"words:0": words}, ["y:0"])[0]
    )
    assert_agree(run(tf.constant(WORDS)), EXPECTED["session"])


def served(folder, key, **inputs):
    with v1.Graph().as_default(), v1.Session() as sess:
        signature = v1.saved_model.loader.load(sess, ["serve"], folder).signature_def[key]
        feeds = {signature.inputs[name].name: value for name, value in inputs.items()}
        return sess.run([info.name for info in signature.outputs.values()], feeds)[0]


def test_a_session_loads_models_of_both_versions():
    assert_agree(served(FOLDER / "session", "serving_default", words=WORDS), EXPECTED["session"])
    assert_agree(served(FOLDER / "objects", "decode", x=EXPECTED["x"], most=5), EXPECTED["decode"])
    assert_agree(
        served(FOLDER / "keras_layers", "serve", clips=EXPECTED["clips"]), EXPECTED["keras"]
    )


@pytest.mark.parametrize("read", [lambda folder: folder, without_exact_forms])
def test_a_loaded_session_is_saved_again(tmp_path, read):
    with v1.Graph().as_default() as graph, v1.Session() as sess:
        v1.saved_model.load(sess, ["serve"], FOLDER / "session", import_scope="old")
        words, y = map(graph.get_tensor_by_name, ["old/words:0", "old/y:0"])
        assert_agree(sess.run(y, {words: WORDS, "old/flipped:0": True}), EXPECTED["flipped"])
        v1.saved_model.simple_save(sess, tmp_path, {"words": words}, {"y": y})
    assert_agree(served(read(tmp_path), "serving_default", words=WORDS), EXPECTED["session"])
    loaded = tf.saved_model.load(tmp_path).signatures["serving_default"]
    assert_agree(loaded(tf.constant(WORDS))["y"], EXPECTED["session"])
