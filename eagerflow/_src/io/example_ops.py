"""The ops that turn `Example` and `SequenceExample` records into dense, sparse and ragged arrays.

Each feature is a tuple `(key, form, dtype, shape, is_required)`, and has a default.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from eagerflow._src.core import dtypes
from eagerflow._src.core.errors import InvalidArgumentError
from eagerflow._src.core.op import Kind, Op, Spec, Typed
from eagerflow._src.core.tensor import Array, Tensor
from eagerflow._src.formats import examples, protos
from eagerflow._src.formats.example_batches import regular_values
from eagerflow._src.io.defaults import batch_records, joined_defaults

_Describe = Callable[[int], str]


def _specs(feature: Any, leading: tuple[Any, ...], is_list: bool = False) -> list[Spec]:
    _, form, dtype, shape, _ = feature
    levels = len(leading) + is_list
    if form == "sparse":
        indices, sizes = Spec((None, levels + 1), dtypes.int64), Spec((levels + 1,), dtypes.int64)
        return [indices, Spec((None,), dtype), sizes]
    if form == "ragged":
        return [Spec((None,), dtype)] + [Spec((None,), dtypes.int64)] * levels
    dense = Spec((*leading, *([None] if form == "padded" else []), *shape), dtype)
    return [dense, Spec(leading, dtypes.int64)] if is_list else [dense]


def _infer(
    records: Typed, *inputs: Typed, features: Any, defaults: Any, lists: Any = ()
) -> list[Spec]:
    leading = records.dims or ()
    groups = [_specs(f, leading) for f in features] + [_specs(f, leading, True) for f in lists]
    return [spec for group in groups for spec in group]


def _require_counts(counts: Array, is_right: Array, wanted: str, describe: _Describe) -> None:
    if not is_right.all():
        number = int(is_right.argmin())
        if counts[number] < 0:
            raise InvalidArgumentError(f"{describe(number)} is required, but is missing.")
        raise InvalidArgumentError(f"{describe(number)} has {counts[number]} values, not {wanted}.")


def _fixed(
    values: Array, counts: list[int], shape: Any, default: Any, describe: _Describe
) -> Array:
    size = math.prod(shape)
    if counts.count(size) == len(counts):
        return values.reshape(len(counts), *shape)
    found = np.array(counts)
    is_given = found == size
    _require_counts(found, is_given | ((found < 0) & (default is not None)), str(size), describe)
    rows = np.empty((len(counts), *shape), values.dtype)
    rows[...] = default
    rows[is_given] = values.reshape(is_given.sum(), *shape)
    return rows


def _padded(items: Array, lengths: Array, padding: Array) -> Array:
    is_given = np.arange(lengths.max(initial=0)) < lengths[:, None]
    rows = np.empty(is_given.shape + items.shape[1:], items.dtype)
    rows[...] = padding
    rows[is_given] = items
    return rows


def _splits(lengths: Array) -> Array:
    return np.concatenate([[0], np.cumsum(lengths)]).astype(np.int64)


def _varying(form: str, values: Array, levels: Sequence[Array], is_batch: bool) -> list[Array]:
    """Sparse or ragged parts. Each level has the length of every row of the one before."""
    if form == "ragged":
        return [values, *map(_splits, levels[not is_batch :])]
    indices = np.arange(len(levels[0]))[:, None]
    for lengths in levels:
        within = np.arange(lengths.sum()) - np.repeat(_splits(lengths)[:-1], lengths)
        indices = np.column_stack([np.repeat(indices, lengths, 0), within])
    sizes = np.array([len(levels[0]), *[lengths.max(initial=0) for lengths in levels]], np.int64)
    return [indices[:, int(not is_batch) :].astype(np.int64), values, sizes[int(not is_batch) :]]


def _naming(key: str, is_batch: bool) -> _Describe:
    return lambda number: f"feature {key!r}" + (f" of record {number}" if is_batch else "")


def _feature(
    maps: list[Any], feature: Any, default: Array, is_batch: bool, ready: Any = None
) -> list[Array]:
    key, form, dtype, shape, is_required = feature
    describe = _naming(key, is_batch)
    # Looking up a missing key adds a feature that is not set, which counts as missing.
    values, counts = ready or examples.values_of([found[key] for found in maps], dtype, describe)
    if form == "fixed":
        rows = _fixed(values, counts, shape, None if is_required else default, describe)
        return [rows if is_batch else rows[0, ...]]
    lengths = np.maximum(np.array(counts, np.int64), 0)
    if form != "padded":
        return _varying(form, values, [lengths], is_batch)
    size = max(math.prod(shape), 1)
    _require_counts(lengths, lengths % size == 0, f"a multiple of {size}", describe)
    rows = _padded(values.reshape(len(values) // size, *shape), lengths // size, default)
    return [rows if is_batch else rows[0]]


def _feature_list(maps: list[Any], feature: Any, padding: Array, is_batch: bool) -> list[Array]:
    key, form, dtype, shape, is_required = feature
    naming = _naming(key, is_batch)
    if is_required:
        found = np.array([0 if key in lists else -1 for lists in maps])
        _require_counts(found, found == 0, "", naming)
    steps = [lists[key].feature for lists in maps]
    lengths = np.array(list(map(len, steps)), np.int64)

    def describe(number: int) -> str:
        record = int(np.searchsorted(np.cumsum(lengths), number, "right"))
        return f"step {number - lengths[:record].sum()} of {naming(record)}"

    values, counts = examples.values_of([step for each in steps for step in each], dtype, describe)
    if form != "padded":
        return _varying(
            form, values, [lengths, np.maximum(np.array(counts, np.int64), 0)], is_batch
        )
    rows = _padded(_fixed(values, counts, shape, None, describe), lengths, padding)
    return [rows, lengths] if is_batch else [rows[0], lengths[0, ...]]


def _parse_single(record: bytes, features: Any, defaults: Sequence[Array]) -> list[Array]:
    maps = examples.feature_maps([record])
    found, arrays = maps[0], []
    for feature, default in zip(features, defaults):  # noqa: B905 (a keyword doubles its cost)
        key, form, dtype, shape, _ = feature
        values = examples.VALUES[dtype](found[key]) if form == "fixed" else ()
        if not shape and values and len(values) == 1:
            arrays.append(np.array(values[0], dtype.numpy))
        elif values and len(values) == math.prod(shape):
            arrays.append(examples.array_of(values, dtype).reshape(shape))
        else:
            arrays += _feature(maps, feature, default, False)
    return arrays


def _parse_example(
    xp: Any, records: Array, *inputs: Array, features: Any, defaults: Any
) -> list[Array]:
    if not records.ndim:
        return _parse_single(records.item(), features, joined_defaults(defaults, inputs))
    wanted = [(feature[0], feature[2]) for feature in features]
    ready = list(map(regular_values(records, wanted).get, wanted))
    maps = [] if all(ready) else examples.feature_maps(records.ravel().tolist())
    arrays = []
    for feature, default, own in zip(
        features, joined_defaults(defaults, inputs), ready, strict=True
    ):
        arrays += _feature(maps, feature, default, True, own)
    return arrays


def _parse_sequence_example(
    xp: Any, records: Array, *inputs: Array, features: Any, lists: Any, defaults: Any
) -> list[Array]:
    messages = examples.parsed(protos.SequenceExample, records.ravel().tolist())
    contexts = [message.context.feature for message in messages]
    sequences = [message.feature_lists.feature_list for message in messages]
    remaining, is_batch = iter(joined_defaults(defaults, inputs)), records.ndim > 0
    groups = [_feature(contexts, f, next(remaining), is_batch) for f in features]
    groups += [_feature_list(sequences, f, next(remaining), is_batch) for f in lists]
    return [array for group in groups for array in group]


def _batch(op: Op, inputs: Sequence[Tensor], *rest: Any, **attrs: Any) -> Any:
    is_plain = len(inputs[0].shape) == 1 and all(f[1] == "fixed" for f in attrs["features"])
    return batch_records(op, inputs, *rest, **attrs) if is_plain else NotImplemented


PARSE_EXAMPLE = Op(
    "ParseExampleV2",
    impl=_parse_example,
    infer=_infer,
    batch=_batch,
    checks_itself=True,
    attributes={"features": Kind.OTHER, "defaults": Kind.OTHER},
)
PARSE_SEQUENCE_EXAMPLE = Op(
    "ParseSequenceExampleV2",
    impl=_parse_sequence_example,
    infer=_infer,
    checks_itself=True,
    attributes={"features": Kind.OTHER, "lists": Kind.OTHER, "defaults": Kind.OTHER},
)
