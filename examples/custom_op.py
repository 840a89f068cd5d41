"""Defines an op, proves its gradients with Hypothesis, and shows a wrong gradient being caught.

Run it with `python examples/custom_op.py`. It needs `pip install ".[testing]"`.
"""

from hypothesis import given, settings

import eagerflow as tf
from eagerflow.extend import define_op, expressions
from eagerflow.testing import check_gradients, strategies


def define_snake(by_frequency):
    """The periodic activation `x + sin(a x)**2 / a`, given its derivative for `a`."""
    return define_op(
        "Snake",
        lambda xp, x, a: x + xp.square(xp.sin(a * x)) / a,
        gradient=(lambda x, a: 1 + tf.sin(2 * a * x), by_frequency),
        # Optional: with a formula for one element, the op fuses into native code.
        lower=lambda x, a: x + (1 - expressions.c_function("cos")(2 * a * x)) / (2 * a),
    )


snake = define_snake(lambda x, a, out: (x * tf.sin(2 * a * x) - (out - x)) / a)
careless_snake = define_snake(lambda x, a: x * tf.sin(2 * a * x) / a)  # Forgets the 1 / a.


def check_on_many_inputs(op, examples):
    @settings(max_examples=examples, deadline=None, derandomize=True, database=None)
    @given(strategies.broadcastable_pairs(domains=(strategies.REALS, strategies.POSITIVE)))
    def gradients_are_right(pair):
        check_gradients(op, *pair)

    gradients_are_right()


def main(examples=30):
    check_on_many_inputs(snake, examples)
    print(f"snake: first and second derivatives are right on {examples} drawn inputs")
    try:
        check_on_many_inputs(careless_snake, examples)
    except AssertionError as error:
        print(f"careless_snake: {error}", *error.__notes__, sep="\n")


if __name__ == "__main__":
    main()
