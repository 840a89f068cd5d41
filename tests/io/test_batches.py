"""Large batches of CSV lines and `Example` records take a quicker way, to the same values."""

import functools
import mmap
import os

import numpy as np
import pytest

import eagerflow as tf
from eagerflow._src.core.settings import settings
from eagerflow._src.formats import fields
from eagerflow._src.formats.example_batches import regular_values
from eagerflow._src.formats.plain_lines import read_lines
from tests.compiler.fenced import PAGE, forbid_page
from tests.io.test_records import damaged

ROWS = 100
DEFAULTS = [np.array([7], dtype) for dtype in ("int32", "int64", "float32", "float64")] + [["?"]]
ODD_FIELDS = [
    *["", "-", ".", "-.", "1.", ".5", "-0", "+1", " 1", "1 ", "1e3", "1_0", "nan", "-inf", "1-1"],
    *["1.2.3", "--1", "007", "-1", "NA", "é", "\0", "2147483648", "-2147483648", "9" * 30],
    *["9007199254740993", "-9223372036854775808", "16777217", "16777217.00000000000001"],
    *[
        '"12"',
        '""',
        '"',
        '"1,2"',
        '"a""b"',
        'a"b"',
        '"a"b',
        '"1\n"',
        "1\n",
        "1\r",
        "1,2",
        "1;2",
        "- 1",
        "  -1.5",
        "1e",
        "0x1p3",
        "1e999",
        "-.5",
        "0." + "0" * 70 + "1",
    ],
]
DIALECTS = [{}, {"na_value": "-1"}, {"use_quote_delim": False}, {"select_cols": [0, 2, 3, 4, 5]}]


@pytest.fixture(autouse=True)
def _scan_from_the_start():
    settings.tier = "always"


def usual_rows(seed, dialect):
    random = np.random.default_rng(seed)

    def decimal():
        return f"{random.normal() * 10.0 ** random.integers(-3, 9):.{random.integers(18)}f}"

    rows = [
        [str(random.integers(-99, 999)), str(random.integers(2**55)), decimal(), decimal(), "x"]
        for _ in range(ROWS)
    ]
    return [[row[0], "unread", *row[1:]] for row in rows] if "select_cols" in dialect else rows


def outcome(read):
    try:
        return [[repr(value) for value in column.numpy().tolist()] for column in read()]
    except tf.errors.InvalidArgumentError as error:
        return error.message.splitlines()[0]


def with_and_without_the_quick_way(read, monkeypatch):
    quick = outcome(read)
    with monkeypatch.context() as patch:
        patch.setattr(fields.Table, "plain_columns", lambda *arguments: [])
        patch.setattr(fields.Table, "plain_row", lambda *arguments: [])
        return quick, outcome(read)


@pytest.mark.parametrize("seed", range(5))
def test_decimals_are_the_nearest_floats(seed):
    rows = usual_rows(seed, {})
    text = "".join(",".join(row) + "\n" for row in rows).encode()
    table = fields.Table([tf.constant(default).numpy() for default in DEFAULTS])
    columns = table.plain_columns(text, ROWS)
    for number, parse in enumerate([int, int, float, float]):
        expected = np.array([parse(row[number]) for row in rows], DEFAULTS[number].dtype)
        assert columns[number].tobytes() == expected.tobytes()


@pytest.mark.parametrize("dialect", DIALECTS, ids=str)
@pytest.mark.parametrize("column", range(5))
def test_an_odd_field_is_read_the_same_either_way(dialect, column, tmp_path, monkeypatch):
    rows, path = usual_rows(column, dialect), str(tmp_path / "table.csv")
    for number, field in enumerate(ODD_FIELDS):
        lines, row = list(map(",".join, rows)), list(rows[0])
        row[column - 5] = field
        lines[[0, 40, -1][number % 3]] = line = ",".join(row)
        (tmp_path / "table.csv").write_bytes("\r\n".join(lines).encode())
        dataset = tf.data.experimental.CsvDataset(path, DEFAULTS, **dialect).batch(2 * ROWS)
        for read in (
            lambda lines=lines: tf.io.decode_csv(lines, DEFAULTS, **dialect),
            lambda line=line: [x[None] for x in tf.io.decode_csv(line, DEFAULTS, **dialect)],
            dataset.get_single_element,
        ):
            quick, plain = with_and_without_the_quick_way(read, monkeypatch)
            assert quick == plain, field


def record(n):
    features = (example := tf.train.Example()).features.feature
    features["ids"].int64_list.value.extend([-n, 300 * n, 1][: n % 4])
    if n % 3:
        features["i"].bytes_list.value.extend([b"unwanted"] * (n % 3))
    if n % 5:
        features["scores"].float_list.value.extend([n / 4] * (n % 2 + 1))
    features["näme"].bytes_list.value.append(b"x" * 9 * n)
    return example.SerializeToString()


KINDS = {"ids": tf.int64, "scores": tf.float32, "näme": tf.string}


def rows_of(*batches):
    features = {key: tf.io.RaggedFeature(dtype) for key, dtype in KINDS.items()}
    settings.tier = "never" if len(batches) > 1 else "always"
    try:
        parsed = [tf.io.parse_example(batch, features) for batch in batches]
    except tf.errors.InvalidArgumentError:
        return None
    return {key: [row for each in parsed for row in each[key].to_list()] for key in KINDS}


def test_a_large_batch_parses_as_its_records_do_even_when_one_is_damaged():
    records = [record(n) for n in range(ROWS)]
    assert len(regular_values(fields.strings(records), list(KINDS.items()))) == 3
    assert rows_of(records)["ids"][:4] == [[], [-1], [-2, 600], [-3, 900, 1]]
    joined, huge = records[1] + records[7], record(2000)  # Protobuf merges the first.
    for data in [records[3], b"", joined, huge, *damaged(records[3], 100)]:
        for batch in [data, *records], [*records, data]:
            assert repr(rows_of(batch)) == repr(rows_of(batch[:50], batch[50:]))


def test_a_large_batch_may_have_only_strings():
    columns = tf.io.decode_csv(['"a,b",'] * ROWS, ["", "?"])
    assert [column.numpy().tolist() for column in columns] == [[b"a,b"] * ROWS, [b"?"] * ROWS]


def test_random_text_is_read_the_same_either_way(monkeypatch):
    random, pieces = np.random.default_rng(0), [*'019.-e" ,,\n\r_x', "12345678", ""]
    for _ in range(int(os.environ.get("STRESS_TEXTS", "1500"))):
        cells = ["1"] * 15 + ["".join(random.choice(pieces, random.integers(1, 6)))]
        random.shuffle(cells)
        lines = list(map(",".join, zip(cells[::2], cells[1::2], strict=True)))
        defaults = [DEFAULTS[n] for n in random.integers(5, size=2)]
        read = functools.partial(tf.io.decode_csv, lines, defaults)
        quick, plain = with_and_without_the_quick_way(read, monkeypatch)
        assert quick == plain, lines


@pytest.mark.parametrize("line", [b'1,"2.5e3"\n', b"-1,12345678901234567.5\n", b'"",\n'])
def test_a_scanner_reads_nothing_past_the_end_of_its_text(line):
    memory = np.frombuffer(mmap.mmap(-1, 2 * PAGE), np.uint8)
    forbid_page(memory.ctypes.data + PAGE)
    for length in range(len(line) + 1):
        text = memory[PAGE - length : PAGE]
        text[:] = [*line[:length]]
        others = read_lines(text, [np.empty(1, "int32"), np.empty(1)], False, (",", True, ""))
        assert (others is None) == (length < len(line))
