"""What the workers of the tests run."""

import os
import signal
import sys

import numpy as np

import eagerflow as tf
from eagerflow._src.compiler.segment import Segment
from eagerflow.compat import v1
from tests.distribute.jobs import serve

ROWS, BATCH = 25, 12  # The last batch has one row, so most workers get none of it.


class Model(tf.Module):
    def __init__(self, seed):
        random = np.random.default_rng(seed)
        shapes = [(9, 4), (4, 300), (300, 256), (256,), (256, 3)]
        self.weights = [tf.Variable(random.normal(0, 0.1, s).astype("float32")) for s in shapes]

    def loss(self, ids, y):
        table, first, second, bias, last = self.weights
        hidden = tf.tanh(tf.tanh(tf.gather(table, ids) @ first) @ second + bias)
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(y, hidden @ last)
        penalty = tf.nn.scale_regularization_loss(0.1 * tf.nn.l2_loss(last))
        return tf.nn.compute_average_loss(losses) + penalty


def batches():
    rows = np.arange(ROWS)
    return tf.data.Dataset.from_tensor_slices((rows % 9, rows * 7 % 3)).batch(BATCH)


def trainer(strategy, make_optimizer):
    with strategy.scope():
        model, optimizer = Model(strategy.worker_number), make_optimizer()

    def replica_step(ids, y):
        with tf.GradientTape() as tape:
            loss = model.loss(ids, y)
        gradients = tape.gradient(loss, model.weights)
        optimizer.apply_gradients(zip(gradients, model.weights, strict=True))
        return loss

    return (
        model,
        optimizer,
        lambda batch: strategy.reduce("SUM", strategy.run(replica_step, batch), None),
    )


def trained(strategy):
    """Weights and losses, in the ways that a step can be run."""
    ways = {
        "traced": (
            tf.function,
            lambda: tf.optimizers.Adam(0.01, epsilon=1e-3, global_clipnorm=0.5),
        ),
        "eager": (lambda step: step, lambda: tf.optimizers.SGD(0.1)),
        "v1": (tf.function, lambda: v1.train.MomentumOptimizer(0.1, 0.9)),
    }
    results = {}
    for name, (wrap, make_optimizer) in ways.items():
        model, _, step = trainer(strategy, make_optimizer)
        step = wrap(step)
        data = strategy.experimental_distribute_dataset(batches())
        losses = [step(batch) for _ in range(2 if name == "traced" else 1) for batch in data]
        results[name] = [*model.weights, *losses]
    return results


def native_parts(strategy):
    """How many segments of a step are compiled, and the ops between them."""
    with strategy.scope():
        weights, optimizer = [tf.Variable(tf.ones([n])) for n in (3, 3)], tf.optimizers.SGD()

    def step(x):
        optimizer.apply([x * w for w in weights], weights)

    traced = tf.function(lambda x: strategy.run(step, [x]))
    for _ in range(3):
        traced(tf.ones([3]))
    steps = traced.get_concrete_function(tf.ones([3])).executable.steps
    return [bool(s.prices.compiled) if isinstance(s, Segment) else s.node.type for s in steps]


def collectives(strategy):
    number = strategy.worker_number
    rows = tf.fill([number, 2], float(number))  # The first worker has none.

    def gradients(x):
        context = tf.distribute.get_replica_context()
        with tf.GradientTape(persistent=True) as tape:
            tape.watch(x)
            total = context.all_reduce("SUM", tf.reduce_sum(x * x))
            joined = context.all_gather(x, 0)
            weighted = joined * tf.cast(tf.range(tf.shape(joined)[0]), tf.float32)[:, None]
        return tape.gradient(total, x), tape.gradient(weighted, x)

    return {
        "sum": strategy.reduce("SUM", {"a": number, "b": tf.cast(number, tf.bfloat16)}, None),
        "mean": strategy.reduce(tf.distribute.ReduceOp.MEAN, float(number), None),
        "mean of rows": strategy.reduce("MEAN", rows, 0),
        "rows": tf.function(strategy.gather)(rows, 0),
        "strings": strategy.gather(tf.constant([str(number)]), 0),
        "gradients": tf.function(lambda x: strategy.run(gradients, [x]))(rows),
    }


def draws(strategy):
    tf.random.set_seed(1)
    mask = tf.function(lambda: tf.nn.dropout(tf.ones([64]), 0.5))
    before, inside, after = mask(), strategy.run(mask), mask()
    tf.random.set_seed(None)
    return {"before": before, "inside": inside, "after": after}


def inputs(strategy):
    shuffled = tf.data.Dataset.range(23).shuffle(23).batch(5)
    shared = strategy.experimental_distribute_dataset(shuffled)
    if strategy.is_chief:
        tf.random.uniform([])  # The streams of the workers get out of step.
    own = strategy.distribute_datasets_from_function(
        lambda context: tf.data.Dataset.range(3 * context.input_pipeline_id).batch(2)
    )
    ragged = tf.ragged.constant([[1], [2, 3], []])
    mixed = tf.data.Dataset.from_tensors({"ragged": ragged, "sparse": ragged.to_sparse()})
    (part,) = strategy.experimental_distribute_dataset(mixed)
    options = tf.data.Options()
    options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.OFF
    shard = tf.data.Dataset.range(23).shard(strategy.num_replicas_in_sync, strategy.worker_number)
    sharded = strategy.experimental_distribute_dataset(shard.with_options(options).batch(4))
    return {
        "sharded": list(sharded),
        "epochs": [list(shared), list(shared)],
        "own": list(own),
        "ragged": part["ragged"].to_list(),
        "sparse": tf.sparse.to_dense(part["sparse"]),
    }


def aggregated(strategy):
    kinds = tf.VariableAggregation
    with strategy.scope():
        variables = [
            tf.Variable(10.0, False, aggregation=kind)
            for kind in (kinds.SUM, kinds.MEAN, kinds.ONLY_FIRST_REPLICA)
        ]

    def add():
        for variable in variables:
            variable.assign_add(strategy.worker_number + 1.0)

    strategy.run(add)
    tf.function(strategy.run)(add)
    return variables


def refusals(strategy, folder):
    outside = tf.Variable(1.0)
    with strategy.scope():
        inside = tf.Variable(1.0)

    def message(action):
        try:
            action()
        except (ValueError, RuntimeError, tf.errors.OpError) as error:
            return str(error)

    def update(variable):
        tf.optimizers.SGD().apply([tf.ones([])], [variable])

    own = iter(strategy.distribute_datasets_from_function(lambda context: batches()))
    return [
        message(lambda: tf.train.Checkpoint(own=own).write(folder / "refused")),
        message(lambda: strategy.run(update, [outside])),
        message(lambda: update(inside)),
        message(lambda: strategy.reduce("SUM", tf.ones([strategy.worker_number + 1]), None)),
        message(lambda: strategy.experimental_distribute_dataset(tf.data.Dataset.range(3))),
    ]


def files(strategy, folder):
    variable = tf.Variable(strategy.worker_number + 5)
    checkpoint = tf.train.Checkpoint(variable=variable)
    manager = tf.train.CheckpointManager(checkpoint, folder / "shared", 1)
    manager.save()
    checkpoint.restore(manager.save())
    checkpoint.save(folder / f"own{strategy.worker_number}" / "ckpt")
    if strategy.is_chief:
        checkpoint.write(folder / "alone" / "ckpt")
    with tf.summary.create_file_writer(folder / "logs").as_default():
        tf.summary.scalar("x", 1.0, step=0)
    return strategy.reduce("SUM", variable, None)


def everything(strategy, folder):
    results = {"files": files(strategy, folder), "refusals": refusals(strategy, folder)}
    for part in (trained, native_parts, collectives, draws, inputs, aggregated):
        results[part.__name__] = part(strategy)
    return results


def only_training(strategy, folder):
    return {"trained": trained(strategy)}


def resumable(strategy, folder):
    """Trains for six steps. FAULT says how the last worker ends before the fourth."""
    model, optimizer, step = trainer(strategy, lambda: tf.optimizers.Adam(0.01))
    data = iter(strategy.experimental_distribute_dataset(batches().repeat(2)))
    checkpoint = tf.train.Checkpoint(model=model, optimizer=optimizer, data=data)
    manager = tf.train.CheckpointManager(checkpoint, folder / "checkpoints", 2)
    manager.restore_or_initialize()
    first, fault = int(optimizer.iterations), os.environ.get("FAULT")
    for batch in data:
        if int(optimizer.iterations) == 3 and strategy.worker_number and fault:
            if fault == "raise":
                raise KeyError("the cause")
            sys.exit(3) if fault == "exit" else os.kill(os.getpid(), signal.SIGKILL)
        step(batch)
        manager.save()
    return first, model.weights


if __name__ == "__main__":
    serve(globals())
