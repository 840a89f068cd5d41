"""Looking up rows of embedding tables."""

from __future__ import annotations

import math
from typing import Any

from eagerflow._src.core import dtypes
from eagerflow._src.core.convert import convert, integer_tensor
from eagerflow._src.core.nest import Composite
from eagerflow._src.core.tensor import Operand, Tensor, TensorLike
from eagerflow._src.ops.arrays import creation
from eagerflow._src.ops.arrays.conversion import cast, identity, in_float32_at_least
from eagerflow._src.ops.arrays.gathering import gather
from eagerflow._src.ops.arrays.joining import concat
from eagerflow._src.ops.arrays.masking import boolean_mask, dynamic_partition, dynamic_stitch
from eagerflow._src.ops.arrays.repeating import length_of
from eagerflow._src.ops.arrays.shaping import reshape, shape, size
from eagerflow._src.ops.math.arithmetic import maximum, sqrt, square
from eagerflow._src.ops.math.clipping import clip_by_norm
from eagerflow._src.ops.math.logic import select
from eagerflow._src.ops.math.reductions import reduce_max, reduce_sum
from eagerflow._src.ops.math.safe_arithmetic import divide_no_nan
from eagerflow._src.ops.math.scans import cumprod
from eagerflow._src.ops.math.segments import unsorted_segment_sum
from eagerflow._src.ops.nn.layouts import refusal
from eagerflow._src.ops.sparse.tensor import SparseTensor


def _shards(params: Any) -> list[Tensor]:
    is_list = isinstance(params, list | tuple)
    if is_list and not params:
        raise refusal("params must hold at least one table.")
    is_sharded = is_list and (isinstance(params[0], Operand) or hasattr(params[0], "__array__"))
    return [convert(shard) for shard in (params if is_sharded else [params])]


def _gather_from_shards(shards: list[Tensor], ids: Tensor, partition_strategy: str) -> Tensor:
    flat, count = reshape(ids, [-1]), len(shards)
    if partition_strategy == "mod":
        owners, rows = flat % count, flat // count
    else:
        owners, rows = creation.zeros_like(flat), flat
        for number, shard in enumerate(shards[:-1]):
            length = cast(length_of(shard, 0), flat.dtype)
            is_later = (owners >= number) & (rows >= length)
            owners, rows = (
                select(is_later, owners + 1, owners),
                select(is_later, rows - length, rows),
            )
    owners = cast(owners, dtypes.int32)
    places = dynamic_partition(creation.range(size(flat)), owners, count)
    found = dynamic_stitch(
        places, list(map(gather, shards, dynamic_partition(rows, owners, count)))
    )
    return reshape(found, concat([shape(ids), shape(shards[0])[1:]], 0))


def lookup_in_shards(
    params: Any, ids: Any, partition_strategy: str, max_norm: TensorLike, name: str | None
) -> Any:
    """`embedding_lookup`, where shards take ids in turn ("mod") or in runs ("div")."""
    if partition_strategy not in ("mod", "div"):
        raise refusal(f"partition_strategy must be 'mod' or 'div', got {partition_strategy!r}.")
    if isinstance(ids, Composite):
        ragged: Any = ids
        found = lookup_in_shards(params, ragged.values, partition_strategy, max_norm, name)
        return ragged.with_values(found)
    shards, ids = _shards(params), integer_tensor(ids)
    if len(shards) == 1:
        rows = gather(shards[0], ids, name=name or "embedding_lookup")
    else:
        rows = _gather_from_shards(shards, ids, partition_strategy)
    if max_norm is None:
        return rows
    return clip_by_norm(rows, max_norm, list(range(1 - len(shards[0].shape), 0)))


def embedding_lookup(
    params: Any, ids: Any, max_norm: TensorLike = None, name: str | None = None
) -> Any:
    """The rows of a table, or of a list of its consecutive parts, no longer than `max_norm`."""
    return lookup_in_shards(params, ids, "div", max_norm, name)


def _along_rows(vector: Tensor, rows: Tensor) -> Tensor:
    return reshape(vector, [-1] + [1] * (len(rows.shape) - 1))


def _combined(rows: Tensor, weights: Tensor, bags: Tensor, count: Any, combiner: str) -> Tensor:
    """For each of `count` bags, the weighted sum or mean of its rows."""
    if combiner not in ("sum", "mean", "sqrtn"):
        raise refusal(f"combiner must be 'sum', 'mean' or 'sqrtn', got {combiner!r}.")
    wide = in_float32_at_least(rows)
    weights = _along_rows(cast(weights, wide.dtype), rows)
    total = unsorted_segment_sum(wide * weights, bags, count)
    if combiner == "mean":
        total = divide_no_nan(total, unsorted_segment_sum(weights, bags, count))
    elif combiner == "sqrtn":
        total = divide_no_nan(total, sqrt(unsorted_segment_sum(square(weights), bags, count)))
    return cast(total, rows.dtype)


def _sparse_parts(ids: Any, weights: Any) -> tuple[SparseTensor, Tensor]:
    """The ids, which may have been ragged, and a weight for each."""
    ids = ids.to_sparse() if hasattr(ids, "to_sparse") else ids
    if not isinstance(ids, SparseTensor) or not (weights is None or isinstance(weights, Composite)):
        raise TypeError("ids and their weights must be sparse or ragged tensors")
    given: Any = weights
    return ids, creation.ones_like(ids.values) if given is None else given.values


def embedding_lookup_sparse(
    params: Any,
    sp_ids: Any,
    sp_weights: Any,
    combiner: str | None = None,
    max_norm: TensorLike = None,
    name: str | None = None,
    allow_fast_lookup: bool = False,
) -> Tensor:
    """For each row of ids, the weighted "mean" (the default), "sum" or "sqrtn" of its embeddings.

    `allow_fast_lookup` is a performance hint, and is ignored.
    """
    ids, weights = _sparse_parts(sp_ids, sp_weights)
    rows, bags = embedding_lookup(params, ids.values, max_norm), ids.indices[:, 0]
    count = maximum(reduce_max(bags), -1) + 1
    return identity(_combined(rows, weights, bags, count, combiner or "mean"), name)


def safe_embedding_lookup_sparse(
    embedding_weights: Any,
    sparse_ids: Any,
    sparse_weights: Any = None,
    combiner: str = "mean",
    default_id: int | None = None,
    max_norm: TensorLike = None,
    name: str | None = None,
    allow_fast_lookup: bool = False,
) -> Tensor:
    """`embedding_lookup_sparse` along the last axis, without negative ids.

    Unless summing, weights of 0 or less are dropped too. An empty row gives zeros, or the embedding
    of `default_id`. `allow_fast_lookup` is a performance hint, and is ignored.
    """
    ids, weights = _sparse_parts(sparse_ids, sparse_weights)
    is_kept = ids.values >= 0 if combiner == "sum" else (ids.values >= 0) & (weights > 0)
    leading = ids.dense_shape[:-1]
    bags = reduce_sum(ids.indices[:, :-1] * cumprod(leading, 0, exclusive=True, reverse=True), 1)
    bags, values, weights = (boolean_mask(x, is_kept) for x in (bags, ids.values, weights))
    count = math.prod(leading[axis] for axis in range(len(ids.shape) - 1))
    rows = embedding_lookup(embedding_weights, values, max_norm)
    found = _combined(rows, weights, bags, count, combiner or "mean")
    if default_id is not None:
        is_empty = unsorted_segment_sum(creation.ones_like(bags), bags, count) < 1
        default = embedding_lookup(embedding_weights, default_id, max_norm)
        found = select(_along_rows(is_empty, found), default, found)
    return reshape(found, concat([leading, shape(found, dtypes.int64)[1:]], 0), name)
