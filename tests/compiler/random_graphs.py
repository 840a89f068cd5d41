"""Draws programs of views, broadcasts, reductions, contractions and state."""

import math
import warnings

import ml_dtypes
import numpy as np

import eagerflow as tf
from eagerflow._src.core.dispatch import spec_of
from eagerflow._src.ops.arrays import gathering
from eagerflow._src.tracing.retracing import TracingWarning

SIZES = [0, 1, 1, 2, 2, 3, 3, 4, 5, 6, 7, 8, 8, 9, 12, 13, 16, 17, 24, 33, 70, 131]
MOST_ELEMENTS = 40_000
STEPS = []


def step(method):
    STEPS.append(method)
    return method


class Program:
    """Builds itself in the current graph. Values stay bounded, so that rounding stays small."""

    def __init__(self, seed, graph):
        self.random, self.graph = np.random.default_rng(seed), graph
        self.dtype = self.choose([tf.float32, tf.float32, tf.float64])
        self.arguments, self.variables, self.values = [], [], []
        with warnings.catch_warnings(action="ignore", category=TracingWarning):  # Draws are meant.
            self.draw()
        self.outputs = [self.values[-1], *[self.choose(self.values) for _ in range(self.count(2))]]

    def draw(self):
        self.values.append(self.fresh(self.shape()))
        self.grow(self.random.integers(2, self.choose([6, 8, 14])))

    def grow(self, steps):
        for _ in range(steps):
            x = self.values[-1] if self.random.random() < 0.7 else self.choose(self.values)
            result = self.choose(STEPS)(self, x)
            if result is not None and math.prod(result.shape) <= MOST_ELEMENTS:
                self.values.append(result)

    def choose(self, options):
        return options[self.random.integers(len(options))]

    def count(self, most):
        return int(self.random.integers(most + 1))

    def shape(self):
        shape = [self.choose(SIZES) for _ in range(self.count(4))]
        return shape if math.prod(shape) <= MOST_ELEMENTS else shape[:2]

    def argument(self, array):
        self.arguments.append(np.asarray(array))
        with self.graph.tracing():
            return self.graph.parameter(spec_of(self.arguments[-1]))

    def fresh(self, shape):
        """A tensor of this shape: an earlier one, an argument, a constant or a variable."""
        earlier = [value for value in self.values if value.shape == shape]
        if earlier and self.count(1):
            return self.choose(earlier)
        array = np.asarray(self.numbers(tuple(shape)), self.dtype.numpy)
        kind = self.count(3)
        if kind == 0:
            with tf.init_scope():
                self.variables.append(tf.Variable(array))
            return self.variables[-1].read_value()
        return tf.constant(array) if kind == 1 else self.argument(array)

    def numbers(self, shape):
        return self.random.uniform(-1, 1, shape)

    def axis(self, x):
        return self.count(x.ndim - 1)

    @step
    def unary(self, x):
        functions = [tf.tanh, tf.sigmoid, tf.nn.relu, tf.negative, tf.math.erf, tf.nn.elu, tf.abs]
        return self.choose(functions)(x)

    @step
    def binary(self, x):
        y = self.fresh(
            [1 if self.count(3) == 0 else n for n in x.shape][self.count(x.ndim) * self.count(1) :]
        )
        return self.choose([tf.add, tf.subtract, tf.multiply, tf.maximum])(
            *(x, y)[:: self.choose([1, -1])]
        )

    @step
    def masked(self, x):
        return tf.where(self.argument(self.random.random(tuple(x.shape)) < 0.3), x, 0)

    @step
    def transpose(self, x):
        return tf.transpose(x, self.random.permutation(x.ndim).tolist())

    @step
    def reshape(self, x):
        shape, rest = [], math.prod(x.shape)
        for _ in range(self.count(3) if rest else 0):
            shape.append(self.choose([n for n in range(1, 140) if rest % n == 0]))
            rest //= shape[-1]
        return tf.reshape(x, [*shape, rest])

    @step
    def slice(self, x):
        options = [slice(None), slice(1, None), slice(None, None, -1), slice(None, -1, 2), -1]
        return x[tuple(self.choose(options[: 5 if n else 4]) for n in x.shape)]

    @step
    def broadcast(self, x):
        return tf.broadcast_to(x, [self.choose(SIZES[:9]), *x.shape])

    @step
    def join(self, x):
        if not x.ndim or self.count(2) == 0:
            return tf.stack([x, self.fresh(x.shape)], self.count(x.ndim))
        return tf.concat([self.fresh(x.shape), x], self.axis(x))

    @step
    def roll(self, x):
        if not x.ndim:
            return None
        rolled = tf.roll(x, self.count(6) - 3, self.axis(x))
        return rolled if self.count(1) else (rolled + tf.roll(x, self.count(4) - 2, -1)) / 2

    @step
    def reduce(self, x):
        axes = [axis for axis in range(x.ndim) if x.shape[axis] and self.count(1)]
        return self.choose([tf.reduce_mean, tf.reduce_max, tf.reduce_min])(x, axes, self.count(1))

    @step
    def running(self, x):
        if not x.ndim:
            return None
        axis, flags = self.axis(x), [self.count(1), self.count(1)]
        if self.count(2):
            return tf.cumsum(x, axis, *flags) / (x.shape[axis] + 1)
        return tf.math.cumprod(tf.tanh(x), axis, *flags)

    @step
    def repeat(self, x):
        """Each row several times, as the gradient of a mean has them."""
        if not x.ndim:
            return None
        times = 2 + self.count(3)
        rows = tf.broadcast_to(x[:, None], [x.shape[0], times, *x.shape[1:]])
        return tf.reshape(rows, [x.shape[0] * times, *x.shape[1:]])

    @step
    def recur(self, x):
        """An unrolled recurrent net, or its gradient."""
        if x.ndim < 2 or x.shape[-1] ** 2 > MOST_ELEMENTS:
            return None
        w, is_turned = self.fresh([x.shape[-1]] * 2), not self.count(3)
        with tf.GradientTape() as tape:
            tape.watch(w)
            for _ in range(3 + self.count(2)):
                x = tf.tanh(tf.matmul(x, w, transpose_b=is_turned) / (w.shape[0] + 1) ** 0.5)
        return self.choose([x, tape.gradient(x, w) / (math.prod(x.shape[:-1]) + 1)])

    @step
    def softmax(self, x):
        return tf.nn.softmax(x, self.axis(x)) if x.ndim else None

    @step
    def matmul(self, x):
        if x.ndim < 2:
            return None
        flip_x, flip_y = self.count(1), self.count(1)
        inner = x.shape[-2 if flip_x else -1]
        batch = list(x.shape[:-2]) * self.count(1)
        y = self.fresh(batch + [inner, self.choose(SIZES)][:: -1 if flip_y else 1])
        if self.count(1):
            return tf.matmul(x, y, flip_x, flip_y) / (inner + 1) ** 0.5
        return tf.matmul(y, x, not flip_y, not flip_x) / (inner + 1) ** 0.5

    @step
    def gather_or_scatter(self, x):
        axis = self.axis(x) if x.ndim else None
        if axis is None or not x.shape[axis]:
            return None
        indices = self.argument(self.random.integers(x.shape[axis], size=self.choose(SIZES[:12])))
        picked = tf.gather(x, indices, axis=axis)
        if self.count(1):
            return picked
        return gathering.scatter(
            x, indices, self.fresh(picked.shape), self.choose([None, "add"]), axis
        )

    @step
    def update(self, x):
        fitting = [variable for variable in self.variables if variable.shape == x.shape]
        if not fitting:
            return x * self.fresh(x.shape)
        variable = self.choose(fitting)
        before = variable.read_value()
        self.choose([variable.assign, variable.assign_sub])(x)
        return self.choose([before, variable.read_value()])

    @step
    def train(self, x):
        with tf.init_scope():
            size = x.shape[-1] if x.ndim else 1
            self.variables.append(
                w := tf.Variable(
                    self.random.uniform(-1, 1, (size, self.choose(SIZES))), dtype=self.dtype
                )
            )
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = tf.tanh(tf.reshape(x, [math.prod(x.shape[:-1]), size]) @ w / (size + 1))
        by_x, by_w = tape.gradient(y, [x, w])
        w.assign_sub(tf.tanh(by_w / 50))
        return by_x

    def within(self, x):
        """Some more steps on `x`, in a branch or a loop's body, to a value of its shape."""
        outer, self.values = self.values, [*self.values, x]
        self.grow(self.count(3))
        last = next(value for value in reversed(self.values) if value.shape == x.shape)
        self.values = outer
        return last

    @step
    def branch(self, x):
        flag = self.argument(self.random.random() < 0.5)
        return tf.cond(flag, lambda: self.within(x), lambda: self.within(x))

    @step
    def loop(self, x):
        def body(i, a, b):
            return i + 1, b, tf.tanh(self.within(a))

        limit = self.argument(np.int32(self.count(3)))
        return tf.while_loop(lambda i, a, b: i < limit, body, (0, x, self.fresh(x.shape)))[
            1 + self.count(1)
        ]

    @step
    def rectified(self, x):
        """A product that has zeros to skip."""
        return self.matmul(tf.nn.relu(x))

    @step
    def picture(self, x):
        """Most values have too few axes for a window, so this makes an image of one."""
        image = self.fresh([1 + self.count(most) for most in (2, 12, 23, 9)])
        return self.window(image + tf.reduce_sum(tf.tanh(x)) / (math.prod(x.shape) + 1))

    @step
    def window(self, x):
        """A convolution or a pooling of `x`, or one of their gradients."""
        if x.ndim < 3 or 0 in x.shape[-3:]:
            return None
        x = x if x.ndim == 4 else tf.reshape(x, [-1, *x.shape[-3:]])
        padding = self.choose(["SAME", "VALID"])
        strides = self.choose([[1, 1], [1 + self.count(2), 1 + self.count(1)]])
        taps = [1 + self.count(min(size - 1, 4)) for size in x.shape[1:3]]
        groups = self.choose([1, 1, x.shape[3]])
        w = self.fresh(
            [*taps, x.shape[3] // groups, groups * self.choose(SIZES[1 : 8 if groups > 1 else 20])]
        )
        pool = self.choose([None, None, tf.nn.max_pool2d, tf.nn.avg_pool2d])
        if pool is tf.nn.max_pool2d:  # Rounding must not decide which tap wins.
            x = self.argument(self.random.integers(5, size=tuple(x.shape)).astype(self.dtype.numpy))
        with tf.GradientTape() as tape:
            tape.watch([x, w])
            if pool:
                y = pool(x, taps, self.choose([taps, strides]), padding)
            else:
                y = tf.nn.conv2d(x, w, strides, padding) / (math.prod(w.shape[:3]) + 1) ** 0.5
            loss = (
                tf.square(self.choose([tf.identity, tf.nn.relu])(y))
                / (math.prod(y.shape) + 9) ** 0.5
            )
        return self.choose([y, *tape.gradient(loss, [x] if pool else [x, w])])

    @step
    def looked_up(self, x):
        """A product of a matrix with some of its own rows."""
        if x.ndim != 2 or not x.shape[0]:
            return None
        indices = self.argument(self.random.integers(x.shape[0], size=self.choose(SIZES)))
        pair = (x, tf.gather(x, indices))[:: self.choose([1, -1])]
        return tf.matmul(*pair, transpose_b=True) / (x.shape[1] + 1) ** 0.5


class Products(Program):
    """A product or convolution or two, since there are so many ways to tile one."""

    def draw(self):
        self.values.append(self.fresh([self.choose(SIZES[3:]) for _ in range(2)]))
        steps = [
            self.picture,
            self.picture,
            self.rectified,
            self.matmul,
            self.looked_up,
            self.recur,
        ]
        for _ in range(1 + (self.count(3) == 0)):
            if (result := self.choose(steps)(self.values[-1])) is not None:
                self.values.append(result)


class Edges(Program):
    """Ops that round correctly, on awkward values, so that every element must be the same."""

    def draw(self):
        self.dtype = self.choose([tf.float16, tf.bfloat16, tf.float32, tf.float32, tf.float64])
        self.values.append(self.fresh(self.shape()))
        binary = [tf.add, tf.subtract, tf.multiply, tf.divide, tf.maximum, tf.minimum]
        binary += [lambda x, y: tf.where(x < y, x, -y), lambda x, y: tf.cast(x == y, x.dtype)]
        unary = [tf.negative, tf.abs, tf.sqrt, tf.square, tf.floor, tf.sign, tf.transpose]
        unary += [lambda x: tf.cast(tf.cast(x, tf.float32), x.dtype)]
        unary += [lambda x: tf.reduce_max(x, -1) if x.ndim else x]
        for _ in range(self.random.integers(1, 7)):
            x = self.values[-1]
            is_unary = self.count(2) == 0
            result = (
                self.choose(unary)(x) if is_unary else self.choose(binary)(x, self.fresh(x.shape))
            )
            # Which zero a maximum gives is not specified, and a division would show it.
            self.values.append(tf.where(result == 0, tf.zeros_like(result), result))

    def numbers(self, shape):
        info = ml_dtypes.finfo(self.dtype.numpy)
        sizes = [0, 1, 2, 3, 0.1, math.inf, math.nan, info.max, info.tiny, info.smallest_subnormal]
        sizes = np.array([*sizes, info.tiny / 2, math.sqrt(info.tiny) / 8], np.float64)
        return self.random.choice(sizes, shape) * self.random.choice([-1, 1], shape)
