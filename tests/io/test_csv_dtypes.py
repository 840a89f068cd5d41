"""`make_csv_dataset` gives each column a dtype that keeps its values, or says why it cannot."""

import numpy as np
import pytest

import eagerflow as tf


@pytest.fixture
def read(tmp_path, tier):
    def read(text, **options):
        (tmp_path / "table.csv").write_text(text)
        dataset = tf.data.experimental.make_csv_dataset(
            str(tmp_path / "table.csv"), 10_000, num_epochs=1, shuffle=False, **options
        )
        return next(dataset.as_numpy_iterator())

    return read


def table(values):
    return "n,x\n" + "".join(f"1,{value}\n" for value in values)


@pytest.mark.parametrize(
    ("values", "dtype"),
    [
        ("01 02 12", "int32"),
        ("9223372036854775807 -9223372036854775808", "int64"),
        ("6.984126984126984 0 0.0 1e30 3e-40 16777216 nan -inf", "float32"),
        ("16777217 0.5", "float64"),
        ("100000010 0.5", "float64"),
        ("16777217.0 nan", "float64"),
        ("1700000000.25", "float64"),
        ("40.7127753 40.7127754", "float64"),
        ("1e39", "float64"),
        ("1e-50 0.5", "float64"),
        ("1.234567890123456774e+29", "float64"),
        ("12000000000000000001 12000000000500000000", "object"),
        ("9223372036854775808 -1", "object"),
        ("9007199254740993 0.5", "object"),
        ("1e999 1e99999999999999999999999", "object"),
        ("7 007", "object"),
        pytest.param("9" * 5000, "object", id="5000 digits"),
    ],
)
def test_an_inferred_dtype_keeps_the_values(read, values, dtype):
    texts = values.split() * 8
    parse = {"o": str.encode, "i": int, "f": float}[dtype[0]]
    expected = np.array(list(map(parse, texts)), dtype)
    np.testing.assert_array_equal(read(table(texts))["x"], expected, strict=True)


@pytest.mark.parametrize(
    ("usual", "late"),
    [
        ("0.5", "16777217"),
        ("0.5", "-1e39"),
        ("1e39", "12000000000000000001"),
        ("1", "3000000000"),
        ("1", "0.5"),
    ],
)
def test_a_later_number_that_the_inferred_dtype_would_change_is_refused(read, usual, late):
    text = table([usual] * 700 + [late] + [usual] * 20)
    with pytest.raises(
        tf.errors.InvalidArgumentError, match=f"line 702: .*{late}.*column_defaults"
    ):
        read(text)
    assert len(read(text, ignore_errors=True)["x"]) == 720
    assert float(read(text, num_rows_for_inference=None)["x"].item(700)) == float(late)


def test_later_fractions_and_the_users_own_dtypes_round(read):
    assert read(table(["0.5"] * 700 + ["16777216.5", "inf"]))["x"][700] == 2**24
    assert read(table(["16777217"] * 700), column_defaults=[0, 0.0])["x"][-1] == 2**24


@pytest.mark.parametrize("count", [1, 700])
def test_a_row_of_bare_delimiters_is_kept_and_named_once(read, count):
    with pytest.warns(UserWarning, match=f"line {count + 2}: every field is empty") as caught:
        assert read(table([2] * count) + ",\n,\n")["x"].tolist() == [2] * count + [0, 0]
    assert len(caught) == 1


def test_a_title_or_another_delimiter_is_named(read):
    with pytest.raises(ValueError, match="Is the header the first line"):
        read("Prices\n" + table([1, 2]))
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"got 2\. Is field_delim ';'"):
        tf.io.decode_csv("1;2,5;x", [0, 0.0, ""])
