"""A damaged or forged bundle gets an error that names it, and costs no memory."""

import random
import shutil
import struct
import tracemalloc
from pathlib import Path

import cramjam
import numpy as np
import pytest

import eagerflow as tf
from eagerflow._src.formats import protos, sorted_table
from eagerflow._src.formats.bundle import BundleReader, write_bundle
from eagerflow._src.formats.records import masked_crc32c
from eagerflow._src.formats.sorted_table import decode_table, encode_table, varint

FIXTURES = Path(__file__).parents[1] / "fixtures" / "tensorflow"


def read_all(prefix):
    with BundleReader(prefix) as reader:
        return {key: reader.read(key).tolist() for key in reader.keys()}  # noqa: SIM118


def test_the_data_file_has_tensorflows_bytes(tmp_path):
    with BundleReader(FIXTURES / "dtypes") as reader:
        arrays = {key: reader.read(key) for key in reader.keys()}  # noqa: SIM118
    write_bundle(tmp_path / "ours", arrays)
    ours, theirs = (
        decode_table(path.read_bytes())
        for path in (tmp_path / "ours.index", FIXTURES / "dtypes.index")
    )
    assert ours.pop(b"") == theirs.pop(b"")
    for key, encoded in theirs.items():
        entries = [protos.BundleEntryProto.FromString(e) for e in (ours[key], encoded)]
        entries[0].offset = entries[1].offset
        assert entries[0] == entries[1]


@pytest.mark.parametrize("separator", ["/", "//", "/./"])
def test_a_bundle_keeps_its_data_however_its_path_is_spelled(tmp_path, separator):
    write_bundle(f"{tmp_path}{separator}b", {"x": np.arange(3)})
    assert tf.train.load_variable(tmp_path / "b", "x").tolist() == [0, 1, 2]


def test_many_keys_and_strided_arrays_round_trip(tmp_path):
    arrays = {f"é{n}": np.arange(6).reshape(2, 3).T * n for n in range(200)}
    arrays["broadcast"] = np.broadcast_to(np.float32(1), (300, 500))
    write_bundle(tmp_path / "[x]", arrays)
    assert read_all(tmp_path / "[x]") == {key: array.tolist() for key, array in arrays.items()}


def write_compressed(monkeypatch, prefix, arrays, compress, kind=1):
    append_plain = sorted_table._append_block

    def append(table, entries):
        append_plain(plain := bytearray(), entries)
        block = bytes(compress(bytes(plain[:-5]))) + bytes([kind])
        handle = varint(len(table)) + varint(len(block) - 1)
        table += block + struct.pack("<I", masked_crc32c(block))
        return handle

    monkeypatch.setattr(sorted_table, "_append_block", append)
    write_bundle(prefix, arrays)


def test_an_index_that_is_compressed_with_snappy_is_read(tmp_path, monkeypatch):
    arrays = {f"model/layer/{n}/kernel": np.arange(3) * n for n in range(200)}
    write_compressed(monkeypatch, tmp_path / "b", arrays, cramjam.snappy.compress_raw)
    assert read_all(tmp_path / "b") == {key: array.tolist() for key, array in arrays.items()}


@pytest.mark.parametrize(
    ("block", "kind", "cause"),
    [
        (varint(2**32 - 1) + b"\0a", 1, "compressed block is damaged"),
        (b"\x09\xff\xff", 1, "compressed block is damaged"),
        (b"\x01\0a", 1, "too short"),
        (b"12345", 2, "unknown kind of compression"),
    ],
)
def test_a_bad_compressed_block_is_refused(tmp_path, monkeypatch, block, kind, cause):
    write_compressed(monkeypatch, tmp_path / "b", {"x": np.arange(3)}, lambda _: block, kind)
    with pytest.raises(tf.errors.DataLossError, match=rf"b\.index.*{cause}"):
        read_all(tmp_path / "b")


@pytest.mark.parametrize("name", ["sliced.index", "sliced.data-00002-of-00003"])
def test_no_cut_or_flipped_bit_gives_a_wrong_value(tmp_path, name):
    for path in FIXTURES.glob("sliced.*"):
        shutil.copy(path, tmp_path)
    whole, expected = (tmp_path / name).read_bytes(), read_all(tmp_path / "sliced")
    for n, byte in enumerate(whole):
        for damaged in (whole[:n], whole[:n] + bytes([byte ^ 1 << n % 8]) + whole[n + 1 :]):
            (tmp_path / name).write_bytes(damaged)
            try:
                assert read_all(tmp_path / "sliced") == expected  # The index has some padding.
            except tf.errors.DataLossError as error:
                assert name in str(error)


@pytest.mark.parametrize("name", ["dtypes", "sliced"])
def test_forged_entries_with_right_checksums_allocate_nothing_large(tmp_path, name):
    for path in FIXTURES.glob(f"{name}.*"):
        shutil.copy(path, tmp_path)
    index, draws = tmp_path / f"{name}.index", random.Random(0)
    table = decode_table(index.read_bytes())
    read_all(tmp_path / name)
    tracemalloc.start()
    for _ in range(150):
        key, number = draws.choice(list(table)), draws.choice([-1, 0, 1, 7, 2**30, 2**31 - 1])
        entry = protos.BundleEntryProto.FromString(table[key])
        if draws.random() < 0.5:
            (
                draws.choice(entry.shape.dim) if entry.shape.dim else entry.shape.dim.add()
            ).size = number
        else:
            setattr(entry, draws.choice(["dtype", "shard_id", "offset", "size"]), number)
        forged = entry.SerializeToString() if draws.random() < 0.8 else draws.randbytes(6)
        index.write_bytes(encode_table(table | {key: forged}))
        try:
            read_all(tmp_path / name)
        except tf.errors.OpError as error:
            assert name in str(error)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 << 20


def test_a_foreign_file_and_a_wrong_name_are_explained(tmp_path):
    (tmp_path / "photo.index").write_bytes(b"\x89PNG" * 50)
    with pytest.raises(tf.errors.DataLossError, match=r"photo\.index: .*not a checkpoint"):
        tf.train.list_variables(tmp_path / "photo")
    with pytest.raises(tf.errors.NotFoundError, match="Pass its prefix"):
        tf.train.list_variables(FIXTURES / "named.index")
