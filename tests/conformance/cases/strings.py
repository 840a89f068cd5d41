"""String tensors."""

import numpy as np
from casekit import raises


def case_constants_are_utf8_bytes(tf):
    return (
        tf.constant("né"),
        tf.constant([["a", ""], ["bc", "d"]]),
        tf.constant(np.array(["x", "yz"])),
        tf.constant([b"a\x00", b"\xff"]),
    )


def case_operators(tf):
    words = tf.constant(["red", "green"])
    return (
        words + "!",
        "<" + words,
        words == "red",
        words[::-1],
        tf.where([True, False], words, "-"),
        tf.concat([words, ["blue"]], 0),
    )


def case_join(tf):
    return (
        tf.strings.join(["a", "b", "c"], "-"),
        tf.strings.join([["x", "y"], "1"]),
        tf.strings.join([["p", "q"], ["r", "s"]], separator=", "),
    )


def case_reduce_join(tf):
    grid = [["a", "b"], ["c", "d"]]
    return (
        tf.strings.reduce_join(grid),
        tf.strings.reduce_join(grid, 0, separator="|"),
        tf.strings.reduce_join(grid, -1, keepdims=True),
    )


def case_split_a_scalar(tf):
    return (
        tf.strings.split("  one two\tthree "),
        tf.strings.split("a,,b,", ","),
        tf.strings.split("k=v=w", "=", maxsplit=1),
    )


def case_split_to_dense(tf):
    pieces = tf.strings.split(["a b c", "", "d"])
    return (
        pieces.to_tensor(),
        pieces.to_tensor(default_value="?"),
        pieces.to_list(),
        pieces.row_lengths(),
    )


def case_to_number(tf):
    return (
        tf.strings.to_number(["1.5", "-2e2", "7"]),
        tf.strings.to_number("-12", tf.int32),
        tf.strings.to_number(["5000000000"], tf.int64),
        raises(tf, tf.strings.to_number, "seven"),
        raises(tf, tf.strings.to_number, "1.5", tf.int32),
    )


def case_as_string(tf):
    return (
        tf.as_string([1, -20]),
        tf.strings.as_string([1.5, 0.125]),
        tf.as_string(3.14159, precision=2),
        tf.as_string([True, False]),
        tf.as_string([7], width=3, fill="0"),
        tf.as_string(1234.5, precision=1, scientific=True),
    )


def case_length_substr_and_case(tf):
    words = tf.constant([" Héllo ", "abc"])
    return (
        tf.strings.length(words),
        tf.strings.length(words, unit="UTF8_CHAR"),
        tf.strings.substr("conformance", 3, 4),
        tf.strings.strip(words),
        tf.strings.lower("MiX"),
        tf.strings.upper("MiX"),
    )


def case_regular_expressions(tf):
    return tf.strings.regex_replace(["a1b22", "c"], "[0-9]+", "#"), tf.strings.regex_full_match(
        ["ab", "abc"], "a."
    )
