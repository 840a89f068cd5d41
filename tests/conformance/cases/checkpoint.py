"""tf.Module, checkpoints and SavedModel round trips. Nothing here depends on the file formats."""

import os

import numpy as np
from casekit import dims, names, raises, rand

VALUE = "/.ATTRIBUTES/VARIABLE_VALUE"  # How the checkpoint guide addresses a variable.


def module(tf, **attributes):
    made = tf.Module()
    for name, value in attributes.items():
        setattr(made, name, value)
    return made


def network(tf, fill):
    """Variables behind attributes, lists, tuples, dicts and submodules, from `fill` upward."""
    v = [tf.Variable([fill + i]) for i in range(5)]
    return module(
        tf,
        scale=v[0],
        layers=[module(tf, w=v[1]), module(tf, w=v[2])],
        heads={"left": (v[3], [v[4]])},
        note="not state",
    )


def base_names(paths):
    return [os.path.basename(path) for path in paths]


def case_module_finds_variables_in_a_fixed_order(tf):
    def v(name, **options):
        return tf.Variable(0.0, name=name, **options)

    shared = v("shared")
    child = module(tf, z=v("child_z"), again=shared)
    root = module(
        tf,
        b=v("b"),
        a_child=child,
        c={"y": v("y"), "x": [v("x"), shared]},
        a=v("a", trainable=False),
        _hidden=v("hidden"),
        t=tf.constant(1),
    )
    child.parent = root
    return (
        names(root.variables),
        names(root.trainable_variables),
        names(root.non_trainable_variables),
        type(root.variables).__name__,
    )


def case_module_sees_later_changes(tf):
    inner, leaf = module(tf), module(tf, w=tf.Variable(1, name="w"))
    root = module(tf, layers=[], table={}, gone=tf.Variable(0, name="gone"))
    root.layers.append(inner)
    inner.leaf = leaf
    root.table["k"] = tf.Variable(2, name="k")
    del root.gone
    return (
        names(root.variables),
        [m is inner for m in root.submodules],
        len(root.layers),
        isinstance(root.layers, list),
        list(root.table),
        leaf.submodules,
    )


def case_module_names_and_scopes(tf):
    class DenseBlock(tf.Module):
        def __init__(self, name=None):
            super().__init__(name=name)
            with self.name_scope:
                self.w = tf.Variable(1.0, name="w")

        @tf.Module.with_name_scope
        def build(self):
            self.inner = DenseBlock("inner")
            self.b = tf.Variable(0.0, name="b")

    block = DenseBlock()
    block.build()
    return (
        block.name,
        block.inner.name,
        names(block.variables),
        raises(tf, tf.Module, name="two words"),
    )


def case_round_trip_matches_by_attribute_path(tf):
    path = tf.train.Checkpoint(model=network(tf, 10.0), step=tf.Variable(7, name="one")).save(
        "ckpt"
    )
    model, step = network(tf, 0.0), tf.Variable(0, name="another")
    tf.train.Checkpoint(step=step, model=model).restore(path).assert_consumed()
    return (
        os.path.basename(path),
        model.scale,
        [layer.w for layer in model.layers],
        model.heads["left"][0],
        model.heads["left"][1][0],
        step,
    )


def case_round_trip_of_every_dtype(tf):
    values = [
        np.array(2**40),
        np.array([[0.1, np.inf]]),
        np.float16([1.5]),
        np.array([True, False]),
        np.uint8([255]),
        np.complex64(1j),
        np.zeros([0, 2], np.float32),
        [b"text", b"\x00\xff"],
    ]
    path = tf.train.Checkpoint(all=[tf.Variable(v) for v in values]).write("plain")
    restored = [tf.Variable(tf.zeros_like(tf.constant(v))) for v in values]
    tf.train.Checkpoint(all=restored).read(path).assert_consumed()
    return os.path.basename(path), restored


def case_save_counts_and_restore_rewinds(tf):
    v = tf.Variable(0)
    checkpoint, paths = tf.train.Checkpoint(v=v), []
    for _ in range(3):
        v.assign_add(10)
        paths.append(checkpoint.save(os.path.join("new", "folder", "run")))
    latest = tf.train.latest_checkpoint(os.path.join("new", "folder"))
    checkpoint.restore(paths[0])
    return (
        base_names(paths + [latest]),
        v,
        checkpoint.save_counter.numpy(),
        base_names([checkpoint.save("other")]),
        checkpoint.v is v,
    )


def case_restoring_waits_for_variables_made_later(tf):
    path = tf.train.Checkpoint(model=network(tf, 10.0)).save("ckpt")
    model = module(tf, layers=[])
    checkpoint = tf.train.Checkpoint(model=model)
    status = checkpoint.restore(path)
    early = raises(tf, status.assert_consumed)
    model.scale = tf.Variable([0.0])
    model.layers.append(module(tf, w=tf.Variable([0.0])))
    model.layers.append(module(tf))
    model.layers[1].w = tf.Variable([0.0])
    model.heads = {"left": (tf.Variable([0.0]), [tf.Variable([0.0])])}
    status.assert_consumed()
    return early, model.variables


def case_restoring_into_a_model_built_by_its_first_traced_call(tf):
    class Lazy(tf.Module):
        w = None

        @tf.function
        def __call__(self, x):
            if self.w is None:
                self.w = tf.Variable(tf.zeros([x.shape[-1], 1]))
            return x @ self.w

    trained, fresh, x = Lazy(), Lazy(), tf.ones([1, 2])
    trained(x)
    trained.w.assign([[2.0], [3.0]])
    checkpoint = tf.train.Checkpoint(model=fresh)
    checkpoint.restore(tf.train.Checkpoint(model=trained).save("ckpt"))
    first = fresh(x)
    checkpoint.restore(
        tf.train.Checkpoint(model=module(tf, w=tf.Variable([[10.0], [20.0]]))).save("other")
    )
    return first, fresh(x)


def case_partial_matches(tf):
    path = tf.train.Checkpoint(a=tf.Variable(1), b=tf.Variable(2)).save("ckpt")
    only, kept, extra = tf.Variable(0), tf.Variable(0), tf.Variable(-1)
    fewer = tf.train.Checkpoint(b=only).restore(path).expect_partial()
    more = tf.train.Checkpoint(a=kept, c=extra).restore(path).expect_partial()
    unrelated = tf.train.Checkpoint(z=extra).restore(path).expect_partial()
    fewer.assert_existing_objects_matched()
    more.assert_nontrivial_match()
    return (
        only,
        kept,
        extra,
        raises(tf, fewer.assert_consumed),
        raises(tf, more.assert_existing_objects_matched),
        raises(tf, unrelated.assert_consumed),
    )


def case_mismatched_shape_and_missing_file(tf):
    path = tf.train.Checkpoint(v=tf.Variable([1.0, 2.0])).save("ckpt")
    v = tf.Variable([0.0, 0.0, 0.0])
    checkpoint = tf.train.Checkpoint(v=v)
    nothing = checkpoint.restore(tf.train.latest_checkpoint("no_such_folder"))
    return (
        raises(tf, checkpoint.restore, path),
        raises(tf, checkpoint.restore, "missing-1"),
        raises(tf, nothing.assert_consumed),
        v,
        raises(tf, tf.train.Checkpoint, n=3),
    )


def case_shared_variables_and_a_root_object(tf):
    tied = tf.Variable(5.0)
    path = tf.train.Checkpoint(
        module(tf, encoder=module(tf, w=tied), decoder=module(tf, w=tied)), step=tf.Variable(3)
    ).write("ckpt")
    by_one, by_other, step = tf.Variable(0.0), tf.Variable(0.0), tf.Variable(0)
    tf.train.Checkpoint(encoder=module(tf, w=by_one), step=step).read(path).expect_partial()
    tf.train.Checkpoint(module(tf, decoder=tf.train.Checkpoint(w=by_other))).read(
        path
    ).expect_partial()
    return (
        by_one,
        by_other,
        step,
        sum(key.endswith(VALUE) for key, _ in tf.train.list_variables(path)),
    )


def case_inspecting_a_checkpoint(tf):
    path = tf.train.Checkpoint(
        model=network(tf, 10.0), table=tf.Variable(tf.eye(2, 3, dtype=tf.int64))
    ).save(os.path.join("run", "ckpt"))
    reader = tf.train.load_checkpoint(path)
    return (
        [(key, shape) for key, shape in tf.train.list_variables(path) if key.endswith(VALUE)],
        tf.train.load_variable("run", "model/layers/1/w" + VALUE),
        reader.get_tensor("table" + VALUE),
        reader.get_variable_to_dtype_map()["table" + VALUE].name,
        reader.has_tensor("table"),
        raises(tf, tf.train.load_variable, path, "absent"),
    )


def case_manager_keeps_the_newest(tf):
    v = tf.Variable(0)
    checkpoint = tf.train.Checkpoint(v=v)
    manager = tf.train.CheckpointManager(checkpoint, "run", max_to_keep=2)
    before, paths = (manager.latest_checkpoint, list(manager.checkpoints)), []
    for i in range(1, 5):
        v.assign(i * 10)
        paths.append(manager.save())
    checkpoint.restore(manager.checkpoints[0])
    return (
        before,
        base_names(paths),
        base_names(manager.checkpoints),
        base_names([manager.latest_checkpoint, tf.train.latest_checkpoint("run")]),
        v,
        raises(tf, checkpoint.restore, paths[1]),
        raises(tf, tf.train.CheckpointManager, checkpoint, "run", 0),
    )


def case_a_new_manager_resumes(tf):
    def train(steps):
        step = tf.Variable(0)
        manager = tf.train.CheckpointManager(
            tf.train.Checkpoint(step=step), "run", max_to_keep=3, checkpoint_name="model"
        )
        resumed = manager.restore_or_initialize()
        for _ in range(steps):
            step.assign_add(5)
            manager.save()
        return resumed and os.path.basename(resumed), step, base_names(manager.checkpoints)

    return (
        train(2),
        train(3),
        base_names(tf.train.get_checkpoint_state("run").all_model_checkpoint_paths),
    )


def case_manager_numbers_and_intervals(tf):
    step = tf.Variable(0)
    checkpoint = tf.train.Checkpoint(step=step)
    numbered = tf.train.CheckpointManager(checkpoint, "numbered", max_to_keep=None)
    for number in (100, 9, tf.constant(20), 9):
        numbered.save(checkpoint_number=number)
    spaced, saved_at = (
        tf.train.CheckpointManager(
            checkpoint, "spaced", 5, step_counter=step, checkpoint_interval=3
        ),
        [],
    )
    for i in range(8):
        step.assign(i)
        if spaced.save():
            saved_at.append(i)
    return (
        base_names(numbered.checkpoints),
        base_names([tf.train.latest_checkpoint("numbered")]),
        saved_at,
    )


def case_iterators_and_generators_resume(tf):
    def state():
        return tf.train.Checkpoint(
            batches=iter(tf.data.Dataset.range(10).map(lambda x: x * 2).batch(2)),
            noise=tf.random.Generator.from_seed(1),
        )

    first, second = state(), state()
    next(first.batches)
    first.noise.normal([3])
    second.restore(first.save("ckpt"))
    return (
        next(first.batches),
        next(second.batches),
        np.array_equal(first.noise.normal([3]), second.noise.normal([3])),
    )


def regressor(tf):
    class Regressor(tf.Module):
        def __init__(self):
            super().__init__()
            self.w, self.calls, self.offset = (
                tf.Variable(rand(1, 2, 1)),
                tf.Variable(0, trainable=False),
                tf.constant(0.5),
            )

        @tf.function(input_signature=[tf.TensorSpec([None, 2], name="x")])
        def __call__(self, x):
            self.calls.assign_add(1)
            return tf.tanh(x @ self.w) + self.offset

        @tf.function
        def halve(self, x, stop=1):
            while x > stop:
                x /= 2
            return {"result": x, "weights": [self.w * x]}

    return Regressor()


def case_saved_model_runs_apart_from_the_original(tf):
    model, x = regressor(tf), tf.constant(rand(2, 3, 2))
    model(x)
    tf.saved_model.save(module(tf, parts={"main": [model]}), "exported")
    model.w.assign([[0.0], [0.0]])
    loaded = tf.saved_model.load("exported").parts["main"][0]
    return loaded(x), loaded(x[:1]), loaded.w, loaded.calls, loaded.calls.trainable, model.calls


def case_saved_model_keeps_each_trace(tf):
    model = regressor(tf)
    model.halve(tf.constant(1.0))
    model.halve.get_concrete_function(tf.TensorSpec([]), stop=10)
    tf.saved_model.save(model, "exported")
    loaded = tf.saved_model.load("exported")
    return (
        loaded.halve(tf.constant(100.0)),
        loaded.halve(tf.constant(100.0), stop=10),
        raises(tf, loaded.halve, tf.constant(100.0), stop=3),
    )


def case_saved_model_can_be_trained_further(tf):
    tf.saved_model.save(regressor(tf), "exported")
    loaded, x = tf.saved_model.load("exported"), tf.constant(rand(3, 3, 2) / 2)
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(loaded(x) ** 2)
    gradient = tape.gradient(loss, loaded.w)
    loaded.w.assign_sub(0.1 * gradient)
    tf.saved_model.save(loaded, "tuned")
    tuned = tf.saved_model.load("tuned")
    return loss, gradient, tuned(x), tuned.calls


def case_saved_model_signatures(tf):
    model = regressor(tf)
    stats = tf.function(
        lambda x: {"mean": tf.reduce_mean(model(x)), "rows": tf.shape(x)[0]},
        input_signature=[tf.TensorSpec([None, 2], name="rows")],
    )
    tf.saved_model.save(
        model, "exported", signatures={"serving_default": model.__call__, "stats": stats}
    )
    loaded, x = tf.saved_model.load("exported"), tf.constant(rand(4, 2, 2))
    serve = loaded.signatures["serving_default"]
    return (
        sorted(loaded.signatures),
        serve(x=x),
        loaded.signatures["stats"](rows=x),
        {key: dims(t) for key, t in serve.structured_outputs.items()},
        tf.saved_model.contains_saved_model("exported"),
        tf.saved_model.contains_saved_model("."),
    )
