"""Descriptions of what to take from `Example` records, and the parsers that follow them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from eagerflow._src.core import dtypes
from eagerflow._src.core.convert import convert
from eagerflow._src.core.dispatch import apply_multiple
from eagerflow._src.core.dtypes import as_dtype
from eagerflow._src.core.errors import ShapeError, locate
from eagerflow._src.core.op import Op
from eagerflow._src.core.tensor import Tensor, TensorLike
from eagerflow._src.core.tensor_shape import as_dims
from eagerflow._src.formats.examples import KINDS
from eagerflow._src.io.defaults import split_defaults
from eagerflow._src.io.example_ops import PARSE_EXAMPLE, PARSE_SEQUENCE_EXAMPLE
from eagerflow._src.io.partitions import PARTITIONS, partitioned
from eagerflow._src.ops.arrays.shaping import ensure_shape, reshape
from eagerflow._src.ops.ragged.tensor import RaggedTensor
from eagerflow._src.ops.sparse.tensor import SparseTensorSpec


class FixedLenFeature(NamedTuple):
    """A feature with the same shape in every record. Without a default it is required."""

    shape: Any
    dtype: Any
    default_value: Any = None


class FixedLenSequenceFeature(NamedTuple):
    """Any number of items of one shape, padded in a batch with `default_value`."""

    shape: Any
    dtype: Any
    allow_missing: bool = False
    default_value: Any = None


class VarLenFeature(NamedTuple):
    """A feature of any length, as a sparse tensor."""

    dtype: Any


@dataclass(frozen=True)
class RaggedFeature:
    """A feature of any length, as a ragged tensor with int64 row splits.

    Each of `partitions`, outermost first, adds an axis. They are always validated.
    """

    RowSplits, RowLengths, RowStarts, RowLimits, ValueRowIds, UniformRowLength = PARTITIONS

    dtype: Any
    value_key: str | None = None
    partitions: tuple[Any, ...] = ()
    row_splits_dtype: Any = dtypes.int32
    validate: bool = False

    def __post_init__(self) -> None:
        for partition in self.partitions:
            if not isinstance(partition, PARTITIONS):
                raise TypeError(f"expected a partition such as RowSplits, got {partition!r:.80}")


_NUMBERS = RaggedFeature(dtypes.int64)


def _request(key: str, feature: Any, is_list: bool) -> tuple[tuple[Any, ...], Tensor]:
    """A feature as the op takes it: `(key, form, dtype, shape, is_required)`, and a default."""
    forms = {
        FixedLenFeature: "fixed",
        FixedLenSequenceFeature: "padded",
        VarLenFeature: "sparse",
        RaggedFeature: "ragged",
    }
    form = forms.get(type(feature))
    if form is None or (is_list and form == "fixed"):
        raise ValueError(f"feature {key!r} cannot be parsed as {feature!r:.80}")
    dtype = as_dtype(feature.dtype)
    if dtype not in KINDS:
        raise ValueError(f"feature {key!r} must be float32, int64 or string, not {dtype.name}")
    dims = as_dims(getattr(feature, "shape", ()))
    if dims is None or None in dims:
        raise ValueError(f"the shape of feature {key!r} must be fully known, got {feature.shape}")
    is_required = form == "padded" and not feature.allow_missing
    if is_required and not is_list:
        raise ValueError(f"feature {key!r} needs allow_missing=True outside a feature list")
    given = getattr(feature, "default_value", None)
    default = convert((b"" if dtype is dtypes.string else 0) if given is None else given, dtype)
    if given is not None and default.dims != (dims if form == "fixed" else ()):
        try:
            default = reshape(default, dims if form == "fixed" else ())
        except ShapeError:
            message = f"the default of feature {key!r} has the wrong shape, {default.shape}."
            raise locate(ShapeError(message)) from None
    is_required = is_required or (form == "fixed" and given is None)
    return (getattr(feature, "value_key", None) or key, form, dtype, dims, is_required), default


def _requests(features: Mapping[str, Any], is_list: bool = False) -> tuple[Any, list[Tensor]]:
    pairs = []
    for key, feature in features.items():
        pairs.append(_request(key, feature, is_list))
        keys = [x.key for x in getattr(feature, "partitions", ())[::-1] if hasattr(x, "key")]
        pairs += [_request(each, _NUMBERS, is_list) for each in keys]
    return tuple(request for request, _ in pairs), [default for _, default in pairs]


def _assembled(feature: Any, outputs: Iterator[Tensor], levels: int) -> Any:
    """`levels` counts the axes before a feature's own: records, and the steps of a list."""
    if isinstance(feature, VarLenFeature):
        parts = [next(outputs) for _ in range(3)]
        return SparseTensorSpec([None] * (levels + 1), feature.dtype).with_components(parts)
    values: Any = next(outputs)
    if not isinstance(feature, RaggedFeature):
        return values
    for splits in reversed([next(outputs) for _ in range(levels)]):
        values = RaggedTensor(values, splits)
    for partition in reversed(feature.partitions):
        numbers = _assembled(_NUMBERS, outputs, levels) if hasattr(partition, "key") else None
        values = partitioned(values, partition, numbers, levels)
    return values


def _records(serialized: TensorLike, rank: int | None = None) -> Tensor:
    records = convert(serialized, dtypes.string)
    rank = min(1, records.ndim if records.ndim is not None else 1) if rank is None else rank
    return records if records.ndim == rank else ensure_shape(records, [None] * rank)


def _parse(op: Op, records: Tensor, defaults: list[Tensor], **attrs: Any) -> Iterator[Tensor]:
    known, inputs = split_defaults(defaults)
    return iter(apply_multiple(op, records, *inputs, defaults=known, **attrs))


def parse_example(
    serialized: TensorLike,
    features: Mapping[str, Any],
    example_names: Any = None,
    name: str | None = None,
) -> dict[str, Any]:
    """The features of a vector of `Example` records, or of one. Errors number the record."""
    if not features:
        raise ValueError("there are no features to parse")
    records, (requests, defaults) = _records(serialized), _requests(features)
    outputs = _parse(PARSE_EXAMPLE, records, defaults, name=name, features=requests)
    parsed = {key: _assembled(f, outputs, len(records.shape)) for key, f in features.items()}
    return {key: parsed[key] for key in sorted(parsed)}


def parse_single_example(
    serialized: TensorLike,
    features: Mapping[str, Any],
    example_names: Any = None,
    name: str | None = None,
) -> dict[str, Any]:
    """The features of one `Example` record."""
    return parse_example(_records(serialized, 0), features, example_names, name)


def parse_sequence_example(
    serialized: TensorLike,
    context_features: Mapping[str, Any] | None = None,
    sequence_features: Mapping[str, Any] | None = None,
    example_names: Any = None,
    name: str | None = None,
) -> tuple[dict[str, Any], dict[str, Any], dict[str, Tensor]]:
    """The context and feature lists of `SequenceExample` records, and the dense lists' lengths."""
    context_features, sequence_features = context_features or {}, sequence_features or {}
    if not context_features and not sequence_features:
        raise ValueError("there are no features to parse")
    records = _records(serialized)
    context, defaults = _requests(context_features)
    lists, paddings = _requests(sequence_features, is_list=True)
    op, rank = PARSE_SEQUENCE_EXAMPLE, len(records.shape)
    outputs = _parse(op, records, defaults + paddings, name=name, features=context, lists=lists)
    parsed = {key: _assembled(f, outputs, rank) for key, f in context_features.items()}
    sequences, lengths = {}, {}
    for key, feature in sequence_features.items():
        sequences[key] = _assembled(feature, outputs, rank + 1)
        if isinstance(feature, FixedLenSequenceFeature):
            lengths[key] = next(outputs)
    return parsed, sequences, lengths


def parse_single_sequence_example(
    serialized: TensorLike,
    context_features: Mapping[str, Any] | None = None,
    sequence_features: Mapping[str, Any] | None = None,
    example_name: Any = None,
    name: str | None = None,
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The context and feature lists of one `SequenceExample` record."""
    record = _records(serialized, 0)
    return parse_sequence_example(record, context_features, sequence_features, None, name)[:2]
