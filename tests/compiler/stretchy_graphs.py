"""Draws programs whose sizes change from call to call."""

import math

import numpy as np

import eagerflow as tf
from eagerflow._src.core.op import Spec
from eagerflow._src.core.subgraph import FunctionGraph

CALLS = 5
CHANGING = [2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 23, 31, 32, 33, 48, 65, 70, 131]
FIXED = [1, 2, 3, 4, 6, 8, 13, 16, 24, 33, 70]
MOST_ELEMENTS = 60_000


def scaled(x, y):
    """For a sum of as many terms as the last axis of `y` is long."""
    return x / tf.sqrt(tf.cast(tf.shape(y)[-1] + 1, x.dtype))


def gradient(function):
    def by_first(x, *others):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = tf.square(function(x, *others))
        slope = tf.convert_to_tensor(tape.gradient(y, x, unconnected_gradients="zero"))
        return slope / tf.sqrt(1 + tf.cast(tf.size(y), x.dtype))

    return by_first


class Stretchy:
    """Each value is a list, of what it is in each call. A size is a tuple like that."""

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.dtype = self.choose([tf.float32, tf.float32, tf.float64])
        self.sizes = [tuple(self.choose(CHANGING) for _ in range(CALLS)) for _ in range(3)]
        self.arguments, self.steps = [], []
        self.values = [self.fresh([self.size() for _ in range(self.choose([1, 2, 2, 3, 3]))])]
        kinds = [self.product] * 3 + [self.window] if seed % 4 == 1 else self.KINDS
        for _ in range(self.random.integers(1, 4 if seed % 4 == 1 else 9)):
            x = self.values[-1] if self.random.random() < 0.7 else self.choose(self.values)
            kind = self.choose(kinds)
            self.attempt(getattr(self, kind) if isinstance(kind, str) else kind, x)
        self.calls = [[value[n].numpy() for value in self.arguments] for n in range(CALLS)]
        self.body = self.traced()

    KINDS = ("unary", "binary", "move", "reduce", "product", "look_up", "window", "loop", "mask")

    def attempt(self, kind, x):
        count = len(self.arguments)
        try:
            function, *operands = kind(x)
            if self.random.random() < 0.3 and kind != self.reduce:  # Ties would move a gradient.
                if len(operands) == 2 and operands[1][0].dtype.is_floating and self.choose([0, 1]):
                    function, operands = (lambda a, b, f=function: f(b, a)), operands[::-1]
                function = gradient(function)
            result = [function(*each) for each in zip(*operands, strict=True)]
            if any(math.prod(each.shape) > MOST_ELEMENTS for each in result):
                raise IndexError
        except (IndexError, ValueError, tf.errors.InvalidArgumentError):
            del self.arguments[count:]
            return
        self.steps.append((function, operands, result))
        self.values.append(result)

    def traced(self):
        graph, tensors = FunctionGraph(), {}
        with graph.tracing():
            for value in self.arguments:
                dims = tuple(None if len(set(size)) > 1 else size[0] for size in self.shape(value))
                tensors[id(value)] = graph.parameter(Spec(dims, value[0].dtype))
            for function, operands, result in self.steps:
                tensors[id(result)] = function(*[tensors[id(value)] for value in operands])
            graph.outputs = [tensors[id(v)] for v in (self.values[-1], self.choose(self.values))]
        return graph.body()

    def choose(self, options):
        return options[self.random.integers(len(options))]

    def size(self):
        return self.choose(self.sizes) if self.choose([0, 1]) else (self.choose(FIXED),) * CALLS

    def shape(self, value):
        return list(zip(*[each.shape for each in value], strict=True))

    def fresh(self, shape, below=None):
        shapes = [[size[call] for size in shape] for call in range(CALLS)]
        if max(map(math.prod, shapes)) > MOST_ELEMENTS:
            if self.arguments:
                raise IndexError
            return self.fresh(shape[1:])
        if below:
            value = [
                tf.constant(self.random.integers(n, size=s))
                for n, s in zip(below, shapes, strict=True)
            ]
        else:
            value = [tf.constant(self.random.uniform(-1, 1, s), self.dtype) for s in shapes]
        self.arguments.append(value)
        return value

    def axis(self, x):
        return self.choose(range(x[0].ndim))

    def unary(self, x):
        axis = self.axis(x)
        options = [tf.tanh, tf.nn.relu, tf.sigmoid, lambda x: tf.nn.softmax(x, axis)]
        return self.choose([*options, lambda x: tf.tanh(tf.cumsum(x, axis) / 9)]), x

    def binary(self, x):
        shape = [size if self.choose([0, 1, 1]) else (1,) * CALLS for size in self.shape(x)]
        return self.choose([tf.add, tf.multiply, tf.subtract]), x, self.fresh(shape)

    def move(self, x):
        axis, order = self.axis(x), self.random.permutation(x[0].ndim).tolist()
        cuts = [slice(None), slice(1, None), slice(None, None, -1), slice(None, -1, 2), -1]
        cut = tuple(self.choose(cuts) for _ in order)
        margins = self.random.integers(3, size=(len(order), 2)).tolist()
        options = [
            lambda x: tf.transpose(x, order),
            lambda x: x[cut],
            lambda x: tf.reshape(x, [-1, tf.shape(x)[-1]]),
            lambda x: tf.reshape(x, [tf.shape(x)[0], -1]),
            lambda x: tf.reshape(tf.transpose(x, order), tf.shape(x)),
            lambda x: tf.concat([x, x * 0.5], axis),
            lambda x: tf.stack([x, -x], axis),
            lambda x: tf.pad(x, margins),
            lambda x: tf.roll(x, 1, axis),
            lambda x: tf.tile(x, [1 + (n == axis) for n in range(len(order))]),
        ]
        return self.choose(options), x

    def reduce(self, x):
        axes = [axis for axis in range(x[0].ndim) if self.choose([0, 1])]
        function, keeps = self.choose([tf.reduce_mean, tf.reduce_max]), self.choose([True, False])
        if any(0 in size for size in self.shape(x)):
            raise IndexError
        return self.choose(
            [lambda x: function(x, axes, keeps), lambda x: x - function(x, axes, True)]
        ), x

    def product(self, x):
        *batch, _, terms = self.shape(x)
        flips, before = self.choose([0, 1]), self.choose([tf.identity, tf.nn.relu])
        y = self.fresh(batch * self.choose([0, 1]) + [terms, self.size()][:: -1 if flips else 1])
        after = self.choose([tf.identity, tf.tanh, tf.linalg.matrix_transpose])
        return lambda x, y: after(scaled(tf.matmul(before(x), y, transpose_b=flips), x)), x, y

    def look_up(self, x):
        axis = self.axis(x)
        indices = self.fresh([self.size()], below=self.shape(x)[axis])
        return lambda x, indices: tf.gather(x, indices, axis=axis), x, indices

    def mask(self, x):
        def causal(x):
            rows, columns = tf.range(tf.shape(x)[-2]), tf.range(tf.shape(x)[-1])
            return tf.where(rows[:, None] >= columns, x, 0)

        return self.choose([causal, lambda x: tf.linalg.band_part(x, -1, 0)]), x

    def window(self, x):
        channels = (self.choose(FIXED[:7]),) * CALLS
        image = self.fresh([self.size(), self.size(), self.size(), channels])
        taps = [(self.choose([1, 2, 3]),) * CALLS for _ in range(2)]
        w = self.fresh([*taps, channels, (self.choose(FIXED),) * CALLS])
        how = self.choose([1, 2]), self.choose(["SAME", "VALID"])
        options = [
            lambda x, w: tf.nn.conv2d(x, w, *how) / 9,
            lambda x, w: tf.nn.avg_pool2d(x, 2, *how),
        ]
        return self.choose(options), image, w

    def loop(self, x):
        def scan(x):
            return tf.scan(lambda total, row: tf.tanh(total / 2 + row), x)

        def branch(x):
            return tf.cond(tf.shape(x)[0] > 8, lambda: -x, lambda: tf.tanh(x))

        return self.choose([scan, branch]), x
