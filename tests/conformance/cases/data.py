"""tf.data pipelines, record files and parsing."""

import collections
import gzip
import struct
from pathlib import Path

import numpy as np
from casekit import count, dims, f32, raises, rand, with_grads

Sample = collections.namedtuple("Sample", "x y")


def plain(dataset):
    """A dataset of single tensors as Python lists."""
    values = [element.numpy() for element in dataset]
    return [value if isinstance(value, bytes) else value.tolist() for value in values]


def spec(tf, dataset):
    return tf.nest.map_structure(lambda s: f"{s.dtype.name} {dims(s)}", dataset.element_spec)


def example(tf, **features):
    """A serialized tf.train.Example from lists of bytes, floats or integers."""

    def feature(values):
        if isinstance(values[0], bytes):
            return tf.train.Feature(bytes_list=tf.train.BytesList(value=values))
        if isinstance(values[0], float):
            return tf.train.Feature(float_list=tf.train.FloatList(value=values))
        return tf.train.Feature(int64_list=tf.train.Int64List(value=values))

    return tf.train.Example(
        features=tf.train.Features(feature={k: feature(v) for k, v in features.items()})
    ).SerializeToString()


def case_from_tensor_slices_keeps_structures(tf):
    ds = tf.data.Dataset.from_tensor_slices(
        (
            {"image": count(2, 2, dtype=np.uint8), "name": ["a", "b"]},
            Sample(x=[0.5, 1.5], y=np.array([1, 0])),
        )
    )
    return list(ds), spec(tf, ds), type(next(iter(ds))[1]).__name__


def case_lists_are_tensors_and_tuples_are_structures(tf):
    rows, slices = [[1, 2, 3], [4, 5, 6]], tf.data.Dataset.from_tensor_slices
    return (
        list(slices(rows)),
        list(slices(tuple(rows))),
        list(tf.data.Dataset.from_tensors(rows)),
        raises(tf, slices, ([1, 2], [1, 2, 3])),
        raises(tf, slices, 1),
    )


def case_range(tf):
    make = tf.data.Dataset.range
    return (
        list(make(2)),
        plain(make(2, 5)),
        plain(make(7, 0, -3)),
        plain(make(3, 1)),
        list(make(1, 3, output_type=tf.float32)),
        plain(make(tf.constant(2, tf.int64))),
    )


def case_iterators_are_independent_and_end(tf):
    ds = tf.data.Dataset.range(2)
    first, second = iter(ds), iter(ds)
    taken = [next(first), first.get_next(), next(second)]
    last = second.get_next_as_optional()
    return (
        taken,
        raises(tf, next, first),
        raises(tf, first.get_next),
        last.has_value(),
        last.get_value(),
        second.get_next_as_optional().has_value(),
        plain(ds),
    )


def case_as_numpy_iterator(tf):
    ds = tf.data.Dataset.from_tensor_slices(
        {"x": f32([[1, 2], [3, 4]]), "pair": ([1, 2], ["a", "b"])}
    )
    return list(ds.as_numpy_iterator()), ds.batch(2).as_numpy_iterator().next()


def case_from_generator_restarts_for_each_pass(tf):
    starts = []

    def generate(n, word):
        starts.append((int(n), word))
        for i in range(n):
            yield {"ids": list(range(i)), "word": word * i}, i / 2

    signature = (
        {"ids": tf.TensorSpec([None], tf.int64), "word": tf.TensorSpec([], tf.string)},
        tf.TensorSpec([]),
    )
    ds = tf.data.Dataset.from_generator(generate, args=(3, "ab"), output_signature=signature)
    return len(starts), list(ds), len(list(ds.repeat(2))), starts, spec(tf, ds)


def case_from_generator_checks_shapes_and_may_be_endless(tf):
    def endless():
        n = 0
        while True:
            yield np.full(2, n)
            n += 1

    loose = tf.data.Dataset.from_generator(endless, output_types=tf.float32)
    wrong = tf.data.Dataset.from_generator(endless, output_signature=tf.TensorSpec([3], tf.int64))
    return list(loose.batch(2).take(2)), spec(tf, loose), raises(tf, next, iter(wrong))


def case_zip_stops_at_the_shortest(tf):
    a, b = tf.data.Dataset.range(5), tf.data.Dataset.from_tensor_slices(["x", "y"])
    return (
        list(tf.data.Dataset.zip((a, b))),
        list(tf.data.Dataset.zip(a, a.skip(4))),
        list(tf.data.Dataset.zip({"n": a.batch(3), "rest": (b.repeat(), a)})),
    )


def case_map_unpacks_tuples_only(tf):
    ds = tf.data.Dataset.from_tensor_slices(([1, 2], [10, 20]))
    as_dict = ds.map(lambda a, b: {"a": a, "b": b})
    named = as_dict.map(lambda d: Sample(d["a"], d["b"]))
    return (
        list(as_dict),
        plain(named.map(lambda s: s.y - s.x)),
        list(ds.map(lambda a, b: [a, b]).map(lambda a, b: (b, (a, 0.5, "k")))),
        raises(tf, ds.map, lambda only: only),
    )


def case_map_converts_control_flow_and_knows_shapes(tf):
    shapes = []

    def fold(x):
        shapes.append(dims(x))
        if tf.reduce_sum(x) > 4:
            x = -x
        return x, tf.range(tf.size(x))

    ds = tf.data.Dataset.range(5).batch(2).map(fold)
    return list(ds), spec(tf, ds), shapes[0], len(shapes) < 3


def case_map_is_lazy_and_reads_variables_each_time(tf):
    scale, calls = tf.Variable(1, dtype=tf.int64), tf.Variable(0)

    def apply(x):
        calls.assign_add(1)
        return x * scale

    ds = tf.data.Dataset.range(3).map(apply)
    untouched, first = calls.numpy(), plain(ds)
    scale.assign(10)
    return untouched, first, plain(ds), calls


def case_random_operations_in_map_draw_per_element(tf):
    ds = (
        tf.data.Dataset.from_tensors(0.0)
        .repeat(20)
        .map(lambda x: x + tf.random.normal([], dtype=tf.float32))
    )
    return len(set(plain(ds))), spec(tf, ds)


def case_parallel_map_and_prefetch_keep_the_order(tf):
    ds = (
        tf.data.Dataset.range(50)
        .map(lambda x: x * x, num_parallel_calls=tf.data.AUTOTUNE)
        .prefetch(3)
    )
    unordered = tf.data.Dataset.range(6).map(
        lambda x: -x, num_parallel_calls=2, deterministic=False
    )
    return (
        plain(ds.batch(25).prefetch(tf.data.AUTOTUNE)),
        sorted(plain(unordered)),
        tf.data.AUTOTUNE,
    )


def case_python_code_in_map(tf):
    def encode(word):
        return [ord(c) for c in word.numpy().decode()], len(word.numpy())

    words = tf.data.Dataset.from_tensor_slices(["hi", "you"])
    ds = words.map(lambda w: tf.py_function(encode, [w], (tf.int32, tf.int64)))
    return (
        list(ds),
        spec(tf, ds),
        list(words.map(lambda w: tf.numpy_function(lambda b: b.upper(), [w], tf.string))),
    )


def case_an_error_in_map_comes_with_its_element(tf):
    ds = tf.data.Dataset.from_tensor_slices(["1", "two", "3"]).map(tf.strings.to_number)
    iterator = iter(ds.prefetch(2))
    return next(iterator), raises(tf, next, iterator), plain(ds.ignore_errors())


def case_filter_and_take_while(tf):
    ds = tf.data.Dataset.from_tensor_slices(([3, 8, 5, 1], ["a", "b", "c", "d"]))
    return (
        list(ds.filter(lambda n, s: n > 2 and s != "b")),
        list(ds.take_while(lambda n, _: n % 2 == 1)),
        raises(tf, ds.filter, lambda n, _: n),
    )


def case_batch_and_the_remainder(tf):
    ds = tf.data.Dataset.from_tensor_slices((count(5, 2), list("abcde")))
    return (
        list(ds.batch(3)),
        list(ds.batch(3, drop_remainder=True)),
        list(ds.batch(9, True)),
        spec(tf, ds.batch(3)),
        spec(tf, ds.batch(3, True)),
        plain(tf.data.Dataset.range(5).batch(2, True).batch(2)),
        raises(tf, list, tf.data.Dataset.range(3).map(tf.range).batch(2)),
    )


def case_padded_batch(tf):
    ds = tf.data.Dataset.range(1, 4, output_type=tf.int32).map(
        lambda n: (tf.range(n) + 1, {"text": tf.fill([n], "w"), "n": n})
    )
    fixed = ds.padded_batch(
        2, ([4], {"text": [None], "n": []}), (-1, {"text": "<pad>", "n": 0}), drop_remainder=True
    )
    grids = tf.data.Dataset.range(1, 3).map(lambda n: tf.ones([n, 3 - n])).padded_batch(2)
    return list(ds.padded_batch(2)), list(fixed), spec(tf, fixed), list(grids)


def case_unbatch_and_rebatch(tf):
    ds = tf.data.Dataset.from_tensor_slices((count(5), count(5, 2))).batch(3)
    return (
        list(ds.unbatch().skip(2)),
        spec(tf, ds.unbatch()),
        plain(tf.data.Dataset.range(7).batch(3).rebatch(2)),
    )


def case_bucket_by_sequence_length(tf):
    ds = tf.data.Dataset.from_tensor_slices([1, 5, 2, 3, 4, 1, 2]).map(lambda n: tf.fill([n], n))
    return sorted(plain(ds.bucket_by_sequence_length(lambda x: tf.shape(x)[0], [3], [3, 2])))


def case_shuffle_permutes_anew_on_each_pass(tf):
    rows = tf.data.Dataset.from_tensor_slices((count(60), -count(60)))
    ds, frozen = (
        rows.shuffle(60).map(lambda a, b: tf.stack([a, b])),
        tf.data.Dataset.range(60).shuffle(100, reshuffle_each_iteration=False),
    )
    first, twice = plain(ds), plain(ds.repeat(2))
    return (
        sorted(first) == [[i, -i] for i in range(60)],
        first == sorted(first),
        first == plain(ds),
        twice[:60] == twice[60:],
        sorted(twice[:60]) == sorted(first),
        plain(frozen) == plain(frozen),
        plain(frozen) == list(range(60)),
    )


def case_shuffle_buffer_limits_how_early_an_element_comes(tf):
    order = plain(tf.data.Dataset.range(500).shuffle(5, seed=1))
    return (
        max(x - at for at, x in enumerate(order)),
        max(at - x for at, x in enumerate(order)) > 5,
        plain(tf.data.Dataset.range(4).shuffle(1)),
    )


def case_shuffle_seeds(tf):
    def two_passes(seed=None):
        ds = tf.data.Dataset.range(40).shuffle(40, seed)
        return plain(ds), plain(ds)

    def after_set_seed(seed):
        tf.random.set_seed(seed)
        return two_passes()

    first = two_passes(7)
    results = (
        first == two_passes(7),
        first == two_passes(8),
        first[0] == first[1],
        after_set_seed(1) == after_set_seed(1),
        after_set_seed(1) == after_set_seed(2),
    )
    tf.random.set_seed(None)
    return results


def case_repeat_before_and_after_batch(tf):
    ds = tf.data.Dataset.range(3)
    return (
        plain(ds.repeat(2).batch(2)),
        plain(ds.batch(2).repeat(2)),
        plain(ds.repeat().take(7)),
        plain(ds.repeat(0)),
        plain(ds.take(0).repeat()),
    )


def case_take_skip_shard_concatenate(tf):
    ds = tf.data.Dataset.range(7)
    return (
        plain(ds.take(99)),
        plain(ds.take(-1)),
        plain(ds.skip(5)),
        plain(ds.skip(99)),
        plain(ds.skip(-1)),
        plain(ds.shard(3, 1)),
        plain(ds.skip(5).concatenate(ds.take(2))),
        raises(tf, ds.concatenate, tf.data.Dataset.from_tensors(1.0)),
        spec(tf, ds.batch(2, True).concatenate(ds.batch(3, True))),
    )


def case_cache_fills_on_a_complete_pass(tf):
    passes = []

    def generate():
        passes.append(1)
        yield from (len(passes) * 100 + i for i in range(30))

    ds = tf.data.Dataset.from_generator(
        generate, output_signature=tf.TensorSpec([], tf.int32)
    ).cache()
    partial = plain(ds.take(2))
    return partial, plain(ds)[::10], plain(ds.repeat(2))[::10], len(passes)


def case_interleave(tf):
    def run(lengths, **options):
        ds = tf.data.Dataset.from_tensor_slices(np.array(lengths, np.int64)).enumerate(1)
        return plain(
            ds.interleave(lambda i, n: tf.data.Dataset.range(i * 10, i * 10 + n), **options)
        )

    return (
        run([3, 1, 2, 2], cycle_length=2),
        run([5, 2, 0, 3], cycle_length=2, block_length=2),
        run([2, 2], cycle_length=1),
        run([3, 1, 2, 2], cycle_length=3, num_parallel_calls=2),
    )


def case_flat_map_and_apply(tf):
    ds = tf.data.Dataset.from_tensor_slices((count(3, 2), np.array([2, 0, 1])))
    flat = ds.flat_map(
        lambda row, n: tf.data.Dataset.from_tensor_slices(row).repeat(n).map(lambda x: (x, n))
    )
    return list(flat), plain(flat.apply(lambda d: d.map(lambda x, _: x).batch(4)))


def case_window(tf):
    ds = tf.data.Dataset.range(7)
    pairs = tf.data.Dataset.zip((ds, ds.map(lambda x: -x))).window(2, 4)
    return (
        [plain(w) for w in ds.window(3)],
        [plain(w) for w in ds.window(3, shift=2, stride=2)],
        plain(ds.window(4, shift=1, drop_remainder=True).flat_map(lambda w: w.batch(4))),
        [(plain(a), plain(b)) for a, b in pairs],
    )


def case_reduce_scan_enumerate(tf):
    ds = tf.data.Dataset.from_tensor_slices(([1.0, 2.0, 4.0], [1, 0, 1]))
    return (
        ds.reduce(
            {"sum": 0.0, "n": 0},
            lambda state, pair: {"sum": state["sum"] + pair[0], "n": state["n"] + pair[1]},
        ),
        ds.take(0).reduce(np.int64(5), lambda state, _: state + 1),
        list(ds.scan(0.0, lambda total, pair: (total + pair[0], total))),
        list(ds.enumerate(start=5).skip(2)),
        ds.batch(3).get_single_element(),
    )


def case_cardinality_and_len(tf):
    ds = tf.data.Dataset.range(10)
    unknown = ds.filter(lambda x: x > 3)
    known = [
        ds.batch(4),
        ds.batch(4, True),
        ds.repeat(3).skip(4),
        ds.repeat().take(6),
        ds.shard(3, 0),
        ds.concatenate(ds).shuffle(3).cache().prefetch(1),
        tf.data.Dataset.zip((ds.map(lambda x: x), ds.repeat())),
        ds.window(4),
        unknown.apply(tf.data.experimental.assert_cardinality(6)),
    ]
    return (
        [len(d) for d in known],
        ds.cardinality(),
        unknown.cardinality(),
        ds.repeat().cardinality(),
        tf.data.UNKNOWN_CARDINALITY,
        tf.data.INFINITE_CARDINALITY,
        raises(tf, len, unknown),
        raises(tf, len, ds.repeat()),
    )


def case_choosing_and_sampling_from_datasets(tf):
    zeros, ones = tf.data.Dataset.from_tensors(0).repeat(), tf.data.Dataset.from_tensors(1).repeat()
    chosen = tf.data.Dataset.choose_from_datasets(
        [zeros, ones], tf.data.Dataset.from_tensor_slices(np.array([1, 1, 0, 1], np.int64))
    )
    sampled = tf.data.Dataset.sample_from_datasets([zeros, ones], [0.2, 0.8], seed=1).take(1000)
    return plain(chosen), abs(np.mean(plain(sampled)) - 0.8) < 0.08


def case_an_iterator_feeds_a_function(tf):
    traces = []

    @tf.function
    def two_steps(iterator):
        traces.append(1)
        return next(iterator) * 10 + next(iterator)

    ds = tf.data.Dataset.range(5)
    iterator = iter(ds)
    built_inside = tf.function(
        lambda x: (
            tf.data.Dataset.from_tensor_slices(x)
            .map(lambda y: y * x[0])
            .reduce(0, lambda a, b: a + b)
        )
    )
    return (
        two_steps(iterator),
        two_steps(iterator),
        raises(tf, two_steps, iterator),
        two_steps(iter(ds)),
        len(traces),
        [built_inside(tf.constant(x)) for x in ([2, 3], [4, 5])],
    )


def case_batches_work_under_a_tape(tf):
    ds = tf.data.Dataset.from_tensor_slices((rand(1, 5, 2), rand(2, 5, 1))).batch(2)
    return with_grads(
        tf, lambda w: tf.add_n([tf.reduce_mean((x @ w - y) ** 2) for x, y in ds]), rand(3, 2, 1)
    )


def case_a_dataset_keeps_the_values_it_was_given(tf):
    source, variable = f32([[1, 2], [3, 4]]), tf.Variable([5, 6])
    ds = tf.data.Dataset.from_tensor_slices((source, variable))
    source[0] = 0
    variable.assign_add([10, 10])
    next(iter(ds))[0].numpy()[0] = 99
    return list(ds)


def case_text_lines(tf):
    Path("a.txt").write_bytes("one\r\n\n  thrée \nno newline".encode())
    Path("b.txt").write_bytes(b"last\n")
    Path("c.gz").write_bytes(gzip.compress(b"x\ny\n"))
    return (
        plain(tf.data.TextLineDataset(["a.txt", "b.txt"])),
        plain(tf.data.TextLineDataset("c.gz", compression_type="GZIP")),
        spec(tf, tf.data.TextLineDataset("b.txt")),
        raises(tf, lambda: list(tf.data.TextLineDataset("missing.txt"))),
    )


def case_list_files(tf):
    Path("parts").mkdir()
    for name in ("b.csv", "a.csv", "c.txt"):
        Path("parts", name).write_text(f"header\n{name}\n", encoding="utf-8")
    files = tf.data.Dataset.list_files("parts/*.csv", shuffle=False)
    return (
        plain(files),
        plain(files.flat_map(lambda name: tf.data.TextLineDataset(name).skip(1))),
        plain(files.map(tf.io.read_file)),
        sorted(plain(tf.data.Dataset.list_files("parts/*"))),
        raises(tf, tf.data.Dataset.list_files, "parts/*.png"),
    )


def case_fixed_length_records(tf):
    Path("images.bin").write_bytes(b"HEAD" + bytes([7, 0, 1, 2, 255, 9, 4, 5, 0, 0]) + b"!")

    def parse(record):
        values = tf.io.decode_raw(record, tf.uint8)
        return tf.reshape(values[1:], [2, 2]), values[0]

    ds = tf.data.FixedLengthRecordDataset("images.bin", 5, header_bytes=4, footer_bytes=1)
    return plain(ds), list(ds.map(parse).batch(2))


def case_decode_raw(tf):
    decode = tf.io.decode_raw
    return (
        decode(struct.pack("<2f", 1.5, -2), tf.float32),
        decode(b"\x01\x02\xff\xfe", tf.int16, little_endian=False),
        decode([[b"ab", b"cd"]], tf.uint8),
        decode([b"a", b"bcde"], tf.uint8, fixed_length=3),
        raises(tf, decode, b"abc", tf.int16),
        raises(tf, decode, [b"a", b"bc"], tf.uint8),
    )


def case_decode_csv(tf):
    decode = tf.io.decode_csv
    return (
        decode(["1,2.5,plain", ',,"with, ""quotes"""'], [[-1], [0.0], ["none"]]),
        decode("7;NA;x", [tf.constant([], tf.int64), 9.0, ""], ";", na_value="NA"),
        decode("a,1,b,2", [0, 0], select_cols=[1, 3]),
        raises(tf, decode, "1,2", [0]),
        raises(tf, decode, "x", [0]),
        raises(tf, decode, ",1", [tf.constant([], tf.int32), 0]),
    )


def case_tfrecord_files(tf):
    for name, options in [("plain.tfrecord", None), ("packed.tfrecord", "GZIP")]:
        with tf.io.TFRecordWriter(name, options) as writer:
            for record in (b"first", b"", b"\x00\xff\x00"):
                writer.write(record)
    written = Path("plain.tfrecord").read_bytes()
    Path("damaged.tfrecord").write_bytes(written.replace(b"first", b"fir5t"))
    return (
        written,
        plain(tf.data.TFRecordDataset(["plain.tfrecord"] * 2)),
        plain(tf.data.TFRecordDataset("packed.tfrecord", "GZIP")),
        gzip.decompress(Path("packed.tfrecord").read_bytes()) == written,
        raises(tf, list, tf.data.TFRecordDataset("damaged.tfrecord")),
    )


def case_example_messages(tf):
    built = tf.train.Example()
    built.features.feature["ids"].int64_list.value.extend([3, -1, 2**40])
    parsed = tf.train.Example.FromString(example(tf, name=[b"ab"], score=[0.5, 2.0]))
    features = parsed.features.feature
    return (
        built.SerializeToString(),
        example(tf, score=[1.5]),
        sorted(features),
        list(features["score"].float_list.value),
        features["name"].bytes_list.value[0],
        features["name"].WhichOneof("kind"),
    )


def case_parse_single_example(tf):
    record, fixed = (
        example(tf, label=[3], box=[1.0, 2.0, 3.0, 4.0], tags=[b"x", b"y"], ignored=[1]),
        tf.io.FixedLenFeature,
    )
    parsed = tf.io.parse_single_example(
        record,
        {
            "label": fixed([], tf.int64),
            "box": fixed([2, 2], tf.float32),
            "absent": fixed([], tf.string, "default"),
            "tags": tf.io.VarLenFeature(tf.string),
        },
    )
    parsed["tags"] = tf.sparse.to_dense(parsed["tags"])
    wrong = [
        {"absent": fixed([], tf.int64)},
        {"box": fixed([3], tf.float32)},
        {"label": fixed([], tf.float32)},
    ]
    return parsed, [raises(tf, tf.io.parse_single_example, record, features) for features in wrong]


def case_examples_through_a_pipeline(tf):
    with tf.io.TFRecordWriter("train.tfrecord") as writer:
        for n in (1, 3, 2):
            writer.write(
                example(
                    tf,
                    ids=list(range(1, n + 1)),
                    image=[tf.io.serialize_tensor(tf.fill([2], n / 2)).numpy()],
                )
            )
    features = {
        "ids": tf.io.FixedLenSequenceFeature([], tf.int64, allow_missing=True),
        "image": tf.io.FixedLenFeature([], tf.string),
    }
    records = tf.data.TFRecordDataset("train.tfrecord")
    batched = records.batch(2).map(lambda batch: tf.io.parse_example(batch, features)["ids"])
    images = records.map(
        lambda record: tf.io.parse_tensor(
            tf.io.parse_single_example(record, features)["image"], tf.float32
        )
    )
    sparse = tf.io.parse_example(
        next(iter(records.batch(3))), {"ids": tf.io.VarLenFeature(tf.int64)}
    )["ids"]
    return list(batched), spec(tf, batched), list(images), sparse.indices, sparse.dense_shape


def case_vocabulary_lookup_in_map(tf):
    table = tf.lookup.StaticHashTable(
        tf.lookup.KeyValueTensorInitializer(["the", "cat", "sat"], [1, 2, 3]), default_value=-1
    )
    ds = tf.data.Dataset.from_tensor_slices(["the cat sat", "the dog"]).map(
        lambda line: table.lookup(tf.strings.split(line))
    )
    return list(ds.padded_batch(2)), table.size()
