"""Saved models run as the originals did, and a forged one is refused."""

import hashlib
import json
import os
import random
import shutil
from collections import namedtuple
from pathlib import Path

import numpy as np
import pytest

import eagerflow as tf
from eagerflow._src.formats.bundle import BundleReader, write_bundle
from eagerflow._src.saving.model_files import FIRST_FORMAT_DIGEST
from eagerflow._src.saving.model_files import FIRST_FORMAT_FILE as GRAPH_FILE
from tests.saving.test_damage import fail_after

RELEASED = Path(__file__).parents[1] / "fixtures" / "eagerflow" / "model"
Pair = namedtuple("Pair", "total parts")


class Model(tf.Module):
    """`RELEASED` was saved from this."""

    def __init__(self):
        super().__init__()
        self.w, self.calls = tf.Variable([1.0, 2.0]), tf.Variable(0, trainable=False)

    @tf.function(input_signature=[tf.TensorSpec([None, 2], name="x")])
    def __call__(self, x):
        self.calls.assign_add(1)
        _, x = tf.while_loop(lambda i, x: i < 3, lambda i, x: (i + 1, x * self.w), (0, x))
        total = tf.reduce_sum(x[:, ::-1] @ tf.constant([[1.0], [10.0]]))
        return tf.cond(total > 0, lambda: total, lambda: -total)


def reloaded(tmp_path, signatures=None, **attributes):
    root = tf.Module()
    vars(root).update(attributes)
    tf.saved_model.save(root, tmp_path, signatures)
    return tf.saved_model.load(tmp_path)


def test_a_released_model_still_runs_and_has_gradients():
    model, x = tf.saved_model.load(RELEASED), tf.constant([[1.0, 1.0]])
    with tf.GradientTape() as tape:
        y = model(x)  # 10 w0³ + w1³
    assert tape.gradient(y, model.w).numpy().tolist() == [30, 12]
    assert [model(x).numpy() for _ in range(3)] == [18] * 3
    assert model.signatures["serving_default"](x=-x)["output_0"].numpy() == 18
    assert model.calls.numpy() == 5


def test_its_variables_are_a_checkpoint():
    model = Model()
    model.w.assign([0.0, 0.0])
    tf.train.Checkpoint(model).read(RELEASED).assert_consumed()
    assert model.w.numpy().tolist() == [1, 2]


def test_structures_defaults_and_python_arguments(tmp_path):
    @tf.function
    def f(items, scale=2, *, mode="sum"):
        return Pair(tf.add_n(items["a"]) * scale, {mode: items["a"], "none": None})

    one = tf.constant(1.0)
    f({"a": [one, one]})
    f({"a": [one]}, one, mode="other")
    loaded = reloaded(tmp_path, functions=[None, f]).functions[1]
    assert loaded({"a": [3.0, one]}).total.numpy() == 8
    assert loaded({"a": [one]}, 5.0, mode="other").parts.keys() == {"other", "none"}
    with pytest.raises(ValueError, match="f was not saved for"):
        loaded({"a": [one, one]}, 3)


def test_sparse_and_ragged_values_and_tables(tmp_path):
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a", "b"], [1, 2]), -1)
    f = tf.function(lambda r, s: (r.with_values(table.lookup(r.values)), s.with_values(-s.values)))
    sparse = tf.SparseTensor([[1]], [4], [3])
    f(tf.ragged.constant([["a"], ["b", "b"]]), sparse)
    ragged, negated = reloaded(tmp_path, f=f).f(tf.ragged.constant([["c", "b"], ["a"]]), sparse)
    assert ragged.to_list() == [[-1, 2], [1]]
    assert tf.sparse.to_dense(negated).numpy().tolist() == [0, -4, 0]


def test_custom_gradients_stable_logarithms_and_seeds_survive(tmp_path):
    halved = tf.custom_gradient(lambda x: (x * 1, lambda g: g / 2))
    spec = [tf.TensorSpec([2])]
    loaded = reloaded(
        tmp_path,
        halved=tf.function(halved, spec),
        softmax=tf.function(lambda x: tf.nn.softmax(x), spec),
        noise=tf.function(lambda: tf.random.normal([]), []),
    )
    x = tf.Variable([0.0, -200.0])
    with tf.GradientTape() as tape:
        y = loaded.halved(x)
    assert tape.gradient(y, x).numpy().tolist() == [0.5, 0.5]
    assert tf.math.log(loaded.softmax(x)).numpy().tolist() == [0, -200]
    tf.random.set_seed(3)
    drawn = loaded.noise().numpy()
    tf.random.set_seed(3)
    assert drawn == tf.random.normal([]).numpy()
    tf.random.set_seed(None)


def test_a_trace_is_saved_with_the_values_that_it_would_use_now(tmp_path):
    root = tf.Module()
    root.scale, root.f = 2, tf.function(lambda x: x * root.scale)
    root.f(tf.constant(1))
    root.scale = 3
    tf.saved_model.save(root, tmp_path)
    assert tf.saved_model.load(tmp_path).f(tf.constant(1)).numpy() == 3


def test_what_cannot_be_saved_is_named(tmp_path):
    stray = tf.Variable(1.0, name="stray")
    with pytest.raises(AssertionError, match="stray"):
        reloaded(tmp_path, f=tf.function(lambda: stray + 1, []))
    with pytest.raises(tf.errors.UnimplementedError, match=r"(?s)PyFunc.*test_saved_model"):
        reloaded(tmp_path, f=tf.function(lambda: tf.py_function(int, [], tf.int32), []))
    with pytest.raises(OSError, match=r"saved_model\.pb"):
        tf.saved_model.load(tmp_path)


def test_a_released_model_is_saved_over_in_the_new_format(tmp_path):
    shutil.copytree(RELEASED, tmp_path, dirs_exist_ok=True)
    tf.saved_model.save(tf.saved_model.load(tmp_path), tmp_path)
    assert sorted(os.listdir(tmp_path)) == ["saved_model.pb", "variables"]
    assert tf.saved_model.load(tmp_path)([[1.0, 1.0]]).numpy() == 18


@pytest.mark.parametrize(
    "value", [b"\xff", 1j, 2**70, -0.0, ..., tf.int8, {2: "b", 1: [None]}, "\udc80"]
)
def test_plain_data_selects_a_trace_and_is_a_default(tmp_path, value):
    f = tf.function(lambda x, other=value: {3: x, 2: x + 1})
    f(tf.constant(1))
    loaded = reloaded(tmp_path, f=f).f
    assert [(key, y.numpy()) for key, y in loaded(tf.constant(1), value).items()] == [
        (3, 1),
        (2, 2),
    ]
    assert loaded(tf.constant(5))[2].numpy() == 6
    with pytest.raises(ValueError, match="not saved for"):
        loaded(tf.constant(1), "another")


def test_slices_generators_prints_and_unlisted_state_come_back(tmp_path, capsys):
    rows, total = tf.Variable(tf.ones([3, 2])), tf.Variable(0.0)
    generator = tf.random.Generator.from_seed(1)

    @tf.function(input_signature=[tf.TensorSpec([None], tf.int32)])
    def f(at):
        with tf.GradientTape() as tape:
            y = tf.gather(rows, at)
        total.assign_add(1)
        rows[0].assign(generator.normal([2]))
        tf.print("rows", at, output_stream="stdout")
        return tape.gradient(y, rows)

    loaded = reloaded(tmp_path, f=f, rows=rows, generator=generator)
    assert tf.convert_to_tensor(loaded.f([2, 2])).numpy()[:, 0].tolist() == [0, 0, 2]
    assert capsys.readouterr().out == "rows [2 2]\n"
    f([2, 2])
    assert loaded.rows.numpy().tolist() == rows.numpy().tolist()


def test_a_rule_that_reads_a_variable_and_a_softmax_down_columns_survive(tmp_path):
    factor = tf.Variable(3.0, trainable=False)
    scaled = tf.custom_gradient(lambda x: (x * 1, lambda g: g * factor))
    f = tf.function(lambda x: (scaled(x), tf.nn.softmax(x, 0)), [tf.TensorSpec([2, 1])])
    loaded, x = reloaded(tmp_path, f=f, factor=factor), tf.Variable([[0.0], [-200.0]])
    loaded.factor.assign(4.0)
    with tf.GradientTape() as tape:
        y, probabilities = loaded.f(x)
    assert tape.gradient(y, x).numpy().tolist() == [[4], [4]]
    assert tf.math.log(probabilities).numpy().tolist() == [[0], [-200]]


def test_a_large_constant_is_kept_with_the_variables(tmp_path):
    table = tf.range(5_000_000)
    loaded = reloaded(tmp_path, f=tf.function(lambda n: table[n], [tf.TensorSpec([], tf.int32)]))
    assert (loaded.f(4_999_999).numpy(), loaded.variables) == (4_999_999, ())
    assert (tmp_path / "saved_model.pb").stat().st_size < 10_000


def test_an_asset_is_copied(tmp_path):
    (source := tmp_path / "words.txt").write_text("a\nb\n")
    loaded = reloaded(tmp_path / "model", words=tf.saved_model.Asset(source))
    source.unlink()
    assert Path(os.fsdecode(loaded.words.asset_path.numpy())).read_text() == "a\nb\n"


def forged(folder, change):
    """The released model with a changed graph and a digest to match."""
    description = json.loads((RELEASED / GRAPH_FILE).read_text())
    change(description)
    (folder / GRAPH_FILE).write_bytes(content := json.dumps(description).encode())
    digest = {FIRST_FORMAT_DIGEST: np.array(hashlib.sha256(content).digest(), object)}
    with BundleReader(RELEASED / "variables" / "variables") as reader:
        arrays = {key: reader.read(key) for key in reader.keys()}  # noqa: SIM118
    write_bundle(folder / "variables" / "variables", arrays | digest)
    return tf.saved_model.load(folder)


def nodes(description):
    return next(o for o in description["objects"] if "traces" in o)["traces"][0]["body"]["nodes"]


def added(op, **attrs):
    node = {"op": op, "inputs": [], "late": {}, "attrs": attrs, "shapes": []}
    return lambda description: nodes(description).append(node)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda description: description.update(version=2), "version 2"),
        (added("os.system/X"), "no op"),
        (added("PyFunc/NUMPY_FUNCTION", func="print", types=[]), "outside the graph"),
        (added("PrintV2/PRINT", pieces=["x"], summarize=1, stream="file://x"), "outside the graph"),
        (added("NoOp/NO_OP", bodies=[]), "not a valid graph"),
    ],
)
def test_forged_graphs_are_refused(tmp_path, change, message):
    with pytest.raises(tf.errors.OpError, match=f"{GRAPH_FILE}.*{message}"):
        forged(tmp_path, change)


def places(value):
    for key in range(len(value)) if isinstance(value, list) else value:
        yield value, key
        if isinstance(value[key], list | dict):
            yield from places(value[key])


def test_a_randomly_changed_graph_is_refused_or_loads(tmp_path):
    draws, refused = random.Random(0), 0
    junk = [None, -1, 0, 3, 2**70, 1.5, "", "int64", [], [[]], {}, {"array": 0}, {"slot": 1}]

    def change(description):
        holder, key = draws.choice(list(places(description)))
        holder[key] = draws.choice(junk)

    for _ in range(100):
        try:
            forged(tmp_path, change)
        except (tf.errors.DataLossError, tf.errors.UnimplementedError) as error:
            assert GRAPH_FILE in str(error)
            refused += 1
    assert refused > 50


def test_a_flipped_bit_in_the_graph_file_is_noticed(tmp_path):
    shutil.copytree(RELEASED, tmp_path, dirs_exist_ok=True)
    path = tmp_path / GRAPH_FILE
    path.write_bytes(path.read_bytes().replace(b"false", b"true "))
    with pytest.raises(tf.errors.DataLossError, match=f"{GRAPH_FILE} is damaged"):
        tf.saved_model.load(tmp_path)


@pytest.mark.parametrize("survivors", range(5))
def test_an_interrupted_save_leaves_one_whole_model(tmp_path, monkeypatch, survivors):
    def save(value, renames):
        root = tf.Module()
        root.v = tf.Variable(value)
        root.f = tf.function(lambda: root.v * value, [])
        with monkeypatch.context() as patch:
            fail_after(patch, os, "replace", renames)
            tf.saved_model.save(root, tmp_path)

    save(2, 99)
    for value, renames in [(3, survivors), (5, 1)]:
        with pytest.raises(tf.errors.ResourceExhaustedError):
            save(value, renames)
        assert tf.saved_model.load(tmp_path).f().numpy() in (4, 9)
