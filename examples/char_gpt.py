"""Trains a tiny character-level GPT, and samples from it in a traced loop.

It learns a text file, or else the docstrings of some modules of Python's standard library.
"""

import argparse
import importlib
import inspect
from pathlib import Path

import numpy as np

import eagerflow as tf

CONTEXT, HEADS, BATCH_SIZE = 32, 4, 16
MODULES = ["argparse", "collections", "decimal", "difflib", "inspect", "logging", "statistics"]


def standard_docstrings():
    modules = [importlib.import_module(name) for name in MODULES]
    members = [member for module in modules for member in [module, *vars(module).values()]]
    return "\n\n".join(dict.fromkeys(inspect.getdoc(member) or "" for member in members))


class Dense(tf.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.kernel = tf.Variable(tf.random.truncated_normal([inputs, outputs], stddev=0.05))
        self.bias = tf.Variable(tf.zeros([outputs]))

    def __call__(self, x):
        return tf.einsum("bti,io->bto", x, self.kernel) + self.bias


class LayerNorm(tf.Module):
    def __init__(self, width):
        super().__init__()
        self.scale, self.offset = tf.Variable(tf.ones([width])), tf.Variable(tf.zeros([width]))

    def __call__(self, x):
        mean, variance = tf.nn.moments(x, axes=[-1], keepdims=True)
        return tf.nn.batch_normalization(x, mean, variance, self.offset, self.scale, 1e-5)


class Block(tf.Module):
    def __init__(self, width):
        super().__init__()
        self.norms = [LayerNorm(width), LayerNorm(width)]
        self.project, self.merge = Dense(width, 3 * width), Dense(width, width)
        self.widen, self.narrow = Dense(width, 4 * width), Dense(4 * width, width)

    def attend(self, x):
        batch, length, depth = tf.shape(x)[0], tf.shape(x)[1], x.shape[-1] // HEADS
        queries, keys, values = (
            tf.transpose(tf.reshape(part, [batch, length, HEADS, depth]), [0, 2, 1, 3])
            for part in tf.split(self.project(x), 3, axis=-1)
        )
        scores = tf.matmul(queries, keys, transpose_b=True) * depth**-0.5
        is_past = tf.linalg.band_part(tf.ones([length, length]), -1, 0) > 0
        mixed = tf.nn.softmax(tf.where(is_past, scores, -np.inf)) @ values
        return self.merge(tf.reshape(tf.transpose(mixed, [0, 2, 1, 3]), tf.shape(x)))

    def __call__(self, x):
        x += self.attend(self.norms[0](x))
        return x + self.narrow(tf.nn.gelu(self.widen(self.norms[1](x))))


class GPT(tf.Module):
    def __init__(self, characters, width, layers):
        super().__init__()
        self.characters = tf.Variable(tf.random.normal([characters, width], stddev=0.05))
        self.positions = tf.Variable(tf.random.normal([CONTEXT, width], stddev=0.05))
        self.blocks = [Block(width) for _ in range(layers)]
        self.norm = LayerNorm(width)

    def __call__(self, ids):
        x = tf.nn.embedding_lookup(self.characters, ids) + self.positions[: tf.shape(ids)[1]]
        for block in self.blocks:
            x = block(x)
        return tf.matmul(self.norm(x), self.characters, transpose_b=True)

    @tf.function
    def sample(self, prompt, count, top_k=10):
        """Continues a prompt of `CONTEXT` ids, drawing each id from the `top_k` likeliest."""
        window, drawn = prompt, tf.TensorArray(tf.int32, size=count)
        for index in tf.range(count):
            logits, ids = tf.math.top_k(self(window[tf.newaxis])[0, -1], k=top_k)
            choice = ids[tf.random.categorical(logits[tf.newaxis], 1)[0, 0]]
            window = tf.concat([window[1:], [choice]], axis=0)
            drawn = drawn.write(index, choice)
        return drawn.stack()


def train(model, ids, steps):
    windows = tf.data.Dataset.from_tensor_slices(ids).batch(CONTEXT + 1, drop_remainder=True)
    batches = windows.shuffle(10_000).repeat().batch(BATCH_SIZE, drop_remainder=True)
    batches = batches.map(lambda batch: (batch[:, :-1], batch[:, 1:])).prefetch(tf.data.AUTOTUNE)
    rate = tf.optimizers.schedules.CosineDecay(5e-3, steps)
    optimizer = tf.optimizers.AdamW(rate, weight_decay=0.01)

    @tf.function
    def step(inputs, targets):
        with tf.GradientTape() as tape:
            losses = tf.nn.sparse_softmax_cross_entropy_with_logits(targets, model(inputs))
            loss = tf.reduce_mean(losses)
        variables = model.trainable_variables
        gradients, _ = tf.clip_by_global_norm(tape.gradient(loss, variables), 1.0)
        optimizer.apply_gradients(zip(gradients, variables, strict=True))
        return loss

    for number, (inputs, targets) in enumerate(batches.take(steps), 1):
        loss = step(inputs, targets)
        if number % 250 == 0 or number == steps:
            print(f"step {number}: loss {loss:.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, nargs="?", help="a UTF-8 file to learn")
    parser.add_argument("--steps", type=int, default=2000)
    parser.add_argument("--width", type=int, default=64, help=f"a multiple of {HEADS}")
    parser.add_argument("--layers", type=int, default=2)
    parser.add_argument("--sample", type=int, default=300, help="how many characters to draw")
    options = parser.parse_args()
    text = options.text.read_text("utf-8") if options.text else standard_docstrings()
    if len(text) <= CONTEXT:
        parser.error(f"the text needs more than {CONTEXT} characters")
    alphabet, ids = np.unique(list(text), return_inverse=True)
    ids = ids.astype(np.int32)

    tf.random.set_seed(0)
    model = GPT(len(alphabet), options.width, options.layers)
    train(model, ids, options.steps)
    drawn = model.sample(ids[:CONTEXT], tf.constant(options.sample), min(10, len(alphabet)))
    print(text[:CONTEXT] + "".join(alphabet[drawn.numpy()]))
