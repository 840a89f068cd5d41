"""Lines and CSV rows as people save them, and files through gfile."""

import gzip

import numpy as np
import pytest

import eagerflow as tf

CsvDataset = tf.data.experimental.CsvDataset
TABLE = 'n,x,name\n1,2.5,"a, ""b"""\n,-1e3,é\n'
ROWS = [(1, 2.5, b'a, "b"'), (7, -1000.0, "é".encode())]
SPELLINGS = {
    "as it is": lambda text: text,
    "CR LF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "byte order mark": lambda text: "\ufeff" + text,
    "no last line end": lambda text: text[:-1],
}


@pytest.fixture
def saved(tmp_path):
    def save(content):
        (tmp_path / "table.csv").write_bytes(
            content.encode() if isinstance(content, str) else content
        )
        return str(tmp_path / "table.csv")

    return save


def table(path, **options):
    return CsvDataset(path, [7, tf.float32, ""], header=True, **options)


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_spellings_of_a_file_give_the_same_rows(saved, spelling):
    path = saved(SPELLINGS[spelling](TABLE))
    lines = tf.data.TextLineDataset(path)
    assert list(lines.as_numpy_iterator()) == TABLE.encode().splitlines()
    decoded = lines.skip(1).map(lambda line: tf.io.decode_csv(line, [7, 0.0, ""]))
    assert list(decoded.as_numpy_iterator()) == list(table(path).as_numpy_iterator()) == ROWS


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("1,2", "expected 3 fields, got 2"),
        ("1;2;x", "Is field_delim ';'"),
        ("1,,x", "field 2 is required"),
        ("1_0,2,x", "field 1 is not a valid int32: '1_0'"),
        ("3000000000,2,x", "field 1 is not a valid int32"),
        ('1,2,"x"y', "expected after"),
    ],
)
def test_a_bad_row_is_named_by_its_line_and_costs_only_itself(saved, row, cause):
    good = "1,2,x\n" * 1500
    dataset = table(saved(f'n,x,name\n  \n1,2,"two\nlines"\n{good}{row}\n{good}'))
    with pytest.raises(tf.errors.InvalidArgumentError, match=f"table.csv, line 1505: .*{cause}"):
        list(dataset.batch(500))
    assert len(list(dataset.ignore_errors())) == 3001


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (TABLE.encode("utf-16"), "UTF-16"),
        (gzip.compress(TABLE.encode()), "GZIP"),
        (TABLE + '1,2,"x\n1,2,y\n', "line 4: a quote is never closed"),
    ],
    ids=["utf-16", "gzip", "quote"],
)
def test_a_file_that_cannot_be_read_says_why(saved, content, cause):
    with pytest.raises(tf.errors.InvalidArgumentError, match=cause):
        list(table(saved(content)))


def test_random_text_gives_rows_or_invalid_argument(saved):
    random, outcomes = np.random.default_rng(0), set()
    pieces = ["1", "1", ",", ",", '"', "\n", "\r", "\0", "é", "1,2,x\n", "e99", " "]
    for _ in range(300):
        text = "".join(pieces[n] for n in random.integers(len(pieces), size=random.integers(9)))
        for read in (lambda t: list(table(saved(t))), lambda t: tf.io.decode_csv([t, t], [0, 0.0])):
            try:
                outcomes.add(type(read(text)))
            except tf.errors.InvalidArgumentError as error:
                outcomes.add(type(error))
    assert outcomes == {list, tf.errors.InvalidArgumentError}


def test_make_csv_dataset_works_out_the_columns(saved):
    path = saved("small,large,real,label\n1,3000000000,0.5,a\n2,,1,b\n")
    dataset = tf.data.experimental.make_csv_dataset(
        path, 2, label_name="label", num_epochs=1, shuffle=False
    )
    ((features, labels),) = dataset.as_numpy_iterator()
    assert [(name, column.dtype.name, column.tolist()) for name, column in features.items()] == [
        ("small", "int32", [1, 2]),
        ("large", "int64", [3000000000, 0]),
        ("real", "float32", [0.5, 1.0]),
    ]
    assert labels.tolist() == [b"a", b"b"]


def test_fixed_length_records_must_fill_the_file(saved):
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"table\.csv is not"):
        list(tf.data.FixedLengthRecordDataset(saved("abcdefg"), 3))


def test_files_are_written_and_read_in_every_mode(run, tmp_path):
    def round_trip(content):
        with tf.control_dependencies([tf.io.write_file(tmp_path / "new" / "file", content)]):
            return tf.io.decode_raw(tf.io.read_file(tmp_path / "new" / "file"), tf.uint8)

    assert run(lambda x: round_trip(tf.strings.as_string(x)), np.int32(12)).tolist() == [49, 50]


def test_gfile(tmp_path):
    gfile, name = tf.io.gfile, tmp_path / "a" / "b.txt"
    with pytest.raises(tf.errors.NotFoundError, match=r"b\.txt(.|\n)*test_text\.py"):
        gfile.GFile(name).read()
    gfile.makedirs(name.parent)
    with gfile.GFile(name, "w") as file:
        file.write("é\r\nx")
    assert list(gfile.GFile(name)) == ["é\n", "x"]
    gfile.copy(name, tmp_path / "c")
    with pytest.raises(tf.errors.AlreadyExistsError):
        gfile.rename(name, tmp_path / "c")
    assert gfile.glob(f"{tmp_path}/*/*.txt") == [str(name)]
    gfile.rmtree(name.parent)
    assert gfile.listdir(tmp_path) == ["c"]
    assert gfile.stat(tmp_path / "c").length == 5


def test_make_csv_dataset_warns_when_one_cell_turns_numbers_into_strings(saved):
    with pytest.warns(UserWarning, match="'price' is read as strings because 'n/a'"):
        tf.data.experimental.make_csv_dataset(saved("id,price\n1,2.5\n2,n/a\n3,4\n"), 2)
