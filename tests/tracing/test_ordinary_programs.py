"""Programs in everyday Python give the same results with and without `function`.

Each program makes a function, and then yields before each call, changing state as it pleases.
"""

import collections
import contextlib
import dataclasses
import enum
import functools
import types

import numpy as np
import pytest

import eagerflow as tf
from tests.modes import assert_agree, in_tier, to_numpy

PROGRAMS = []
TOTAL = 0


def program(make):
    PROGRAMS.append(make)
    return make


def plain(function):
    """A program with no state."""

    def make():
        yield from [function] * 3

    make.__name__ = function.__name__
    return program(make)


@dataclasses.dataclass
class Config:
    rate: float = 1.0
    training: bool = True


@dataclasses.dataclass(slots=True)
class Tally:
    total: object = 0

    def add(self, amount):
        self.total += amount


class Mode(enum.Enum):
    UP = 1
    DOWN = 2


class Dense(tf.Module):
    def __init__(self, gain):
        self.gain, self.built = gain, False

    def __call__(self, x):
        if not self.built:
            self.w, self.built = tf.Variable(self.gain), True
        return x * self.w


@plain
def nonlocal_set_by_a_called_function(n):
    total, rounds, odd = 0, 0, False

    def add(i):
        nonlocal total, rounds
        total, rounds = total + i, rounds + 1

    def mark():
        nonlocal odd
        odd = True

    for i in tf.range(n):
        add(i)
    if n % 2 == 1:
        mark()
    return total, rounds, odd


def bump():
    global TOTAL
    TOTAL += 2


@plain
def global_set_by_a_called_function(n):
    global TOTAL
    TOTAL = 0
    while n > 0:
        bump()
        n -= 1
    result, TOTAL = TOTAL, 0
    return result


@plain
def slots_set_by_a_method(n):
    sums, counts = Tally(), Tally()
    for i in tf.range(n):
        sums.add(i)
        if i > 1:
            counts.add(1)
    return sums.total, counts.total


@plain
def setattr_update_and_computed_keys(n):
    box, table, row = types.SimpleNamespace(a=0), {"a1": 0, "b": 0, (0, 1): 0}, [0, 0]
    for i in tf.range(n):
        for name in ["a"]:
            setattr(box, name, box.a + i)
            table[f"{name}1"] += 2
        table.update(b=table["b"] + i)
        table[0, 1] += 1
        row[len(row) - 1] += i
    return box.a, list(table.values()), row


@plain
def property_setter_and_class_default(n):
    class Meter:
        _value = 0

        @property
        def value(self):
            return self._value

        @value.setter
        def value(self, new):
            self._value = new

    meter = Meter()
    for i in tf.range(n):
        meter.value += i
    return meter.value


@plain
def attribute_first_set_on_both_sides(n):
    box = types.SimpleNamespace()

    def keep(value):
        box.kept = value

    if n > 2:
        keep(n * 2)
    else:
        keep(-n)
    return box.kept


@plain
def lists_made_inside_a_block(n):
    total = 0
    for i in tf.range(n):
        parts = []
        for k in range(3):
            parts.append(i * k)
        total += tf.add_n(parts)
    return total


@plain
def comprehensions(n):
    powers = {k: n**k for k in range(3)}
    return [v if v > 3 else -v for v in powers.values()], sum(n * k for k in {1, 2})


@plain
def generator_with_state(n):
    def running(values):
        total = 0
        for value in values:
            total = total + value
            yield total

    return list(running([n, n, 2]))


@plain
def try_finally(n):
    steps = 0
    for i in tf.range(n):
        try:
            if i == 1:
                continue
            steps += 10
        finally:
            steps += 1
    return steps


@plain
def context_manager_that_restores(n):
    config = Config()

    @contextlib.contextmanager
    def doubled():
        config.rate *= 2
        yield
        config.rate /= 2

    x = tf.cast(n, tf.float32)
    if n > 2:
        with doubled():
            x *= config.rate
    return x + config.rate


@plain
def match_on_structure(n):
    match {"kind": "pair", "items": (n, n + 1)}:
        case {"kind": "pair", "items": (a, b)}:
            return a if a > 2 else b
        case _:
            return n


@plain
def match_on_a_python_value(n):
    for name in ("double", "cap", "other"):
        match name:
            case "double":
                n *= 2
            case "cap" | "limit":
                n = min(n, 7)
    return n


@plain
def walrus(n):
    if (half := n // 2) > 1:
        n = half
    while (n := n - 1) > 0:
        half += n
    return half


@plain
def while_else(n):
    while n < 5:
        if n == 3:
            break
        n += 2
    else:
        n = -n
    return n


@plain
def decorators_defaults_and_keywords(n):
    def twice(function):
        @functools.wraps(function)
        def wrapper(*args, **kwargs):
            return function(function(*args, **kwargs), **kwargs)

        return wrapper

    @twice
    def shrink(x, by=1, *, floor=0):
        return x - by if x - by > floor else x

    return shrink(n, floor=1), shrink(n, by=2)


@plain
def unpacking_and_named_tuples(n):
    pair = collections.namedtuple("Pair", "a b")(0, 1)
    for _ in range(n):
        pair = pair._replace(a=pair.b, b=pair.a + pair.b)
    first, *rest = pair
    return first, rest


@plain
def recursion_on_python_depth(n):
    def descend(x, depth):
        if depth == 0:
            return x
        return descend(x // 2 if x % 2 == 0 else x + 3, depth - 1)

    return descend(n, 3)


@plain
def a_raise_that_is_not_reached(n):
    if n < 0:
        raise ValueError("negative")
    for i in tf.range(n):
        if i < 50:
            n += 1
        else:
            raise OverflowError
    for _ in range(n - 100):
        raise KeyError("large")
    return n


@plain
def python_errors_that_are_caught(n):
    try:
        scale = {"a": 2}["b"]
    except KeyError:
        scale = 3
    with contextlib.suppress(ZeroDivisionError):
        scale = scale // 0
    return n * scale


@plain
def any_all_and_sum(n):
    return any([n > 5, n == 1]), all(n > k for k in range(3)), sum([n, n], 1)


@program
def learning_rate_and_flag():
    config, w = Config(), tf.Variable(1.0)

    def step(n):
        if config.training:
            w.assign_sub(config.rate * tf.cast(n, tf.float32))
        return w + 0

    for config.rate, config.training in (0.1, True), (0.5, True), (0.5, False), (0.1, True):
        yield step


@program
def layers_built_inside_a_tensor_loop():
    layers = [Dense(2.0), Dense(0.75)]

    def run(n):
        x = tf.constant(1.0)
        for _ in tf.range(n):
            for layer in layers:
                x = layer(x)
        return x

    yield from [run] * 2
    layers.pop()
    yield run


@program
def step_counter_that_sets_the_rate():
    state, w = types.SimpleNamespace(step=0), []

    def step(n):
        if not w:
            w.append(tf.Variable(0.0))
        state.step += 1
        return w[0].assign_add(1.0 / state.step) + 0

    yield from [step] * 4


@program
def nonlocal_counter_that_is_used():
    calls = 0

    def count(n):
        nonlocal calls
        calls += 1
        return n * calls

    yield from [count] * 3


@program
def flag_for_the_first_call():
    config = Config()

    def run(n):
        if config.training:
            config.training = False
            return n * 100
        return n

    yield from [run] * 3


@program
def counter_in_a_nested_function():
    tally = Tally()

    def inner(n):
        tally.total += 1
        return n + tally.total

    wrap = yield
    called = wrap(inner)
    yield from [lambda n: called(n)] * 3


@program
def absent_attributes():
    config = Config()

    def run(n):
        return n * getattr(config, "gain", 1) + (10 if hasattr(config, "bias") else 0)

    yield run
    config.gain = 3
    yield run
    config.bias = None
    yield run
    del config.gain
    yield run


@program
def attribute_error_as_a_test():
    config = Config()

    def run(n):
        try:
            return n * config.gain
        except AttributeError:
            return n

    yield run
    config.gain = 3
    yield run


@program
def chains_from_results():
    a, b, c, d = Tally(1), Tally(1), Tally(1), Tally(1)
    table, row, modes = {"a": a}, [None, b], {Mode.UP: c}

    def run(n):
        n = n * table.get("a").total + row[len(row) - 1].total
        return n + modes[Mode.UP].total * (None or d).total

    yield run
    for tally in (a, b, c, d):
        tally.total += 2
        yield run


@program
def keys_that_come_and_go():
    options = {}

    def run(n):
        return n * options.get("gain", 1) + int("bias" in options)

    for change in ({}, {"gain": 2}, {"bias": 0}):
        options.update(change)
        yield run


@program
def enum_mode():
    state = types.SimpleNamespace()

    def run(n):
        match state.mode:
            case Mode.UP:
                return n + 1
            case Mode.DOWN:
                return n - 1

    for state.mode in (Mode.UP, Mode.DOWN, Mode.UP):
        yield run


@program
def mutable_default_argument():
    gains = [1]

    def scale(n, gains=gains):
        return n * gains[-1]

    def run(n):
        return scale(n)

    yield run
    gains.append(5)
    yield run


@program
def partial_and_super():
    class Base:
        gain = 2

        def run(self, shift, n):
            return n * self.gain + shift

    class Child(Base):
        def run(self, shift, n):
            return super().run(shift, n) if n > 1 else n

    run = functools.partial(Child().run, 1)
    yield run
    Base.gain = 7
    yield from [run] * 2


@program
def lazy_python_setting_in_a_loop():
    state = types.SimpleNamespace(gain=None)

    def gain():
        if state.gain is None:
            state.gain = 3
        return state.gain

    def run(n):
        for _ in tf.range(2):
            n *= gain()
        return n

    yield from [run] * 2


@program
def moving_average_in_variables():
    mean, seen = tf.Variable(0.0), tf.Variable(0)

    def update(n):
        x = tf.cast(n, tf.float32)
        mean.assign(0.9 * mean + 0.1 * x if seen else x)
        seen.assign_add(1)
        return mean + 0

    yield from [update] * 3


@program
def numpy_schedule():
    rates, state = np.array([1, 2, 3], np.int32), Tally()

    def run(n):
        return n * rates[state.total]

    for state.total in (0, 1, 1):
        rates[1] += 1
        yield run


@program
def cached_property_and_log():
    class Model:
        @functools.cached_property
        def gain(self):
            return 4

    model, log = Model(), []

    def run(n):
        if n > 2:
            log.append("large")
            n *= model.gain
        return n

    yield from [run] * 3


@program
def queue_history_and_iterator():
    queue, history, numbers = [1, 2, 3], [], iter(range(9))

    def grow(n):
        history.append(0)
        return n * len(history)

    yield from [lambda n: n * queue.pop()] * 2
    yield from [grow] * 2
    yield from [lambda n: n * next(numbers)] * 2


@plain
def identity_and_membership(n):
    is_large = False
    if n > 2:
        is_large = True
    return 1 if is_large is True else 2, n in (1, 3), n not in [4]


def results_of(make, wrap):
    wrapped, steps, found = functools.cache(wrap), make(), []
    function = next(steps) or steps.send(wrap)
    for n in (1, 4, 3, 6, 2, 5):
        if function is not None:
            found.append(to_numpy(wrapped(function)(tf.constant(n))))
            function = next(steps, None)
    return found


@pytest.mark.parametrize("make", PROGRAMS, ids=lambda make: make.__name__)
def test_tracing_changes_no_result(make):
    with in_tier(compiled=False):
        assert_agree(results_of(make, tf.function), results_of(make, lambda f: f))


class TooLargeError(ValueError):
    def __init__(self, limit):
        super().__init__(f"over {limit}")
        self.limit = limit


def test_a_raise_happens_when_its_branch_runs(tier):
    def check(i):
        if i > 3:
            raise TooLargeError(3)

    @tf.function
    def total(n):
        assert n != 1, "not one"
        found = 0
        for i in tf.range(n):
            check(i)
            found += i
        return found

    assert [int(total(tf.constant(n))) for n in (3, 4)] == [3, 6]
    with pytest.raises(TooLargeError, match=r"(?s)over 3.*raise TooLargeError") as caught:
        total(tf.constant(5))
    assert caught.value.limit == 3
    with pytest.raises(AssertionError, match="not one"):
        total(tf.constant(1))


def caught_inside(n):
    try:
        if n > 3:
            raise ValueError("large")
    except ValueError:
        n = -n
    return n


def suppressed(n):
    with contextlib.suppress(KeyError):
        if n > 3:
            raise KeyError
    return n


def perhaps_none(n):
    found = None
    if n > 3:
        found = n
    return found is None


def perhaps_a_key(n):
    table = {}
    if n > 3:
        table["large"] = 1
    return len(table)


def perhaps_an_attribute(n):
    box = types.SimpleNamespace()
    if n > 3:
        box.gain = 2
    return getattr(box, "gain", 1)


def set_by_no_round(n):
    box = types.SimpleNamespace(gain=None)
    for _ in range(n - 2):
        box.gain = 2
    return box.gain or 1


def iterator_in_a_loop(n):
    numbers = iter(range(9))
    for _ in tf.range(n):
        n += next(numbers)
    return n


def list_that_is_read(n):
    seen = []
    for _ in tf.range(n):
        seen.append(1)
    return len(seen)


def popped_by_a_called_function(n):
    stack = [1, 2]
    for _ in tf.range(n):
        n += (lambda: stack.pop())()
    return n


def counted_from_nothing(n):
    counts = collections.Counter()
    for _ in tf.range(n):
        counts["rounds"] += 1
    return counts["rounds"]


def array_changed_in_place(n):
    counts = np.zeros(2)
    if n > 3:
        counts[0] += 1
    return counts[0]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (caught_inside, r"cannot catch this ValueError.*raise ValueError"),
        (suppressed, r"cannot catch this KeyError.*raise KeyError"),
        (perhaps_none, r"`found` is .* None in the other.*if n > 3"),
        (perhaps_a_key, r"`table\['large'\]` must also be set.*if n > 3"),
        (perhaps_an_attribute, r"`box.gain` must also be set.*if n > 3"),
        (set_by_no_round, r"`box.gain` has no value.*for _ in"),
        (iterator_in_a_loop, r"`numbers` cannot be changed.*next\(numbers"),
        (list_that_is_read, r"list `seen` cannot be changed.*seen\.append"),
        (popped_by_a_called_function, r"list `stack` cannot be changed.*stack\.pop"),
        (counted_from_nothing, r"`counts\['rounds'\]` must be set before.*for _ in"),
        (array_changed_in_place, r"ndarray `counts` cannot be changed.*counts\[0\] \+= 1"),
    ],
)
def test_what_a_graph_cannot_do_is_refused_with_its_line(function, message):
    with pytest.raises((TypeError, ValueError, tf.errors.OpError), match=f"(?s){message}"):
        tf.function(function)(tf.constant(2))


def test_a_tensor_kept_between_calls_is_carried_with_one_trace(tier):
    tally = Tally(tf.constant(0))
    add = tf.function(lambda n: tally.add(n))
    for n in range(1, 6):
        add(tf.constant(n))
        assert tally.total == n * (n + 1) // 2
    assert add.experimental_get_tracing_count() == 1


@pytest.mark.parametrize(
    ("make", "use"),
    [
        (lambda n: tf.SparseTensor([[0]], [1.0], [n]), tf.sparse.to_dense),
        (
            lambda n: tf.RaggedTensor.from_row_lengths([1, 2, 3], [n, 3 - n]),
            lambda r: r.to_tensor(),
        ),
        (lambda n: tf.IndexedSlices(tf.ones([1]), tf.constant([0]), tf.constant([n])), tf.identity),
        (lambda n: tf.TensorArray(tf.float32, n), lambda array: array.size()),
        (lambda n: tf.TensorArray(tf.float32, 2, element_shape=[n]), lambda array: array.stack()),
        (lambda n: tf.TensorArray(tf.float32, n).write(0, 1.0), lambda array: array.stack()),
    ],
)
def test_a_composite_argument_brings_its_own_shape(make, use):
    traced = tf.function(lambda value: tf.convert_to_tensor(use(value)))
    for n in (2, 3, 2):
        assert_agree(traced(make(n)), tf.convert_to_tensor(use(make(n))))
