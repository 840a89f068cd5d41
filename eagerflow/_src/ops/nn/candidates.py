"""Samplers of candidate classes, for losses that look at only some of very many classes."""

from __future__ import annotations

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from eagerflow._src.core import dtypes
from eagerflow._src.core.convert import convert, integer_tensor
from eagerflow._src.core.dispatch import apply_multiple
from eagerflow._src.core.errors import InvalidArgumentError
from eagerflow._src.core.op import Kind, Op, Spec
from eagerflow._src.core.tensor import Array, Tensor, TensorLike
from eagerflow._src.ops.arrays import creation
from eagerflow._src.ops.arrays.conversion import cast
from eagerflow._src.ops.arrays.gathering import gather
from eagerflow._src.ops.arrays.masking import where
from eagerflow._src.ops.arrays.shaping import ensure_shape, shape
from eagerflow._src.ops.math.exponentials import expm1, log1p
from eagerflow._src.ops.math.logic import equal, select
from eagerflow._src.ops.nn.layouts import refusal
from eagerflow._src.ops.random.streams import next_key

_MOST_DRAWS = 1 << 24


class Candidates(NamedTuple):
    sampled_candidates: Tensor
    true_expected_count: Tensor
    sampled_expected_count: Tensor


class AccidentalHits(NamedTuple):
    indices: Tensor
    ids: Tensor
    weights: Tensor


def _classes_at(u: Array, classes: int, law: Any) -> Array:
    """Invert the distribution function: "uniform", "log_uniform", or an array of its values."""
    if isinstance(law, str):
        found = u * classes if law == "uniform" else np.expm1(u * math.log1p(classes))
    else:
        found = np.searchsorted(law, u * law[-1], "right")
    return np.minimum(found.astype(np.int64), classes - 1)


def _draw(xp: Any, key: Array, *, count: int, unique: bool, classes: int, law: Any) -> list[Any]:
    """The classes, and how many draws it took to find them."""
    random = np.random.Generator(np.random.PCG64(int(key)))
    drawn = _classes_at(random.random(2 * count), classes, law)
    firsts = np.unique(drawn, return_index=True)[1] if unique else np.arange(count)
    while len(firsts) < count:
        if len(drawn) > _MOST_DRAWS:
            raise InvalidArgumentError(f"{len(drawn)} draws gave under {count} distinct classes.")
        drawn = np.concatenate([drawn, _classes_at(random.random(len(drawn)), classes, law)])
        firsts = np.unique(drawn, return_index=True)[1]
    firsts = np.sort(firsts)[:count]
    return [xp.asarray(drawn[firsts]), xp.asarray(firsts[-1] + 1, "float64")]


DRAW_CANDIDATES = Op(
    "CandidateSampler",
    impl=_draw,
    infer=lambda key, *, count, **attrs: [Spec((count,), dtypes.int64), Spec((), dtypes.float64)],
    attributes={"count": Kind.INTS, "unique": Kind.FLAG, "classes": Kind.INTS, "law": Kind.OTHER},
)


def _true_classes(true_classes: TensorLike, num_true: int) -> Tensor:
    return ensure_shape(cast(integer_tensor(true_classes), dtypes.int64), [None, num_true])


def _sample(
    true: Tensor,
    count: int,
    unique: bool,
    classes: int,
    seed: int | None,
    law: Any,
    probability: Callable[[Tensor], Tensor],
) -> Candidates:
    possible = classes if isinstance(law, str) else np.count_nonzero(np.diff(law, prepend=0))
    if count < 1 or possible < (count if unique else 1):
        raise refusal(f"cannot sample {count} candidates from {possible} classes.")
    attrs: dict[str, Any] = {"count": int(count), "unique": bool(unique), "classes": int(classes)}
    sampled, draws = apply_multiple(DRAW_CANDIDATES, next_key(seed), law=law, **attrs)

    def expected_count(ids: Tensor) -> Tensor:
        p = probability(ids)
        return cast(select(draws > count, -expm1(draws * log1p(-p)), p * count), dtypes.float32)

    return Candidates(sampled, expected_count(true), expected_count(sampled))


def uniform_candidate_sampler(
    true_classes: TensorLike,
    num_true: int,
    num_sampled: int,
    unique: bool,
    range_max: int,
    seed: int | None = None,
    name: str | None = None,
) -> Candidates:
    """Equally likely classes, and how often each true and each sampled class was to be expected."""
    true = _true_classes(true_classes, num_true)

    def probability(ids: Tensor) -> Tensor:
        return creation.ones_like(ids, dtypes.float64) / range_max

    return _sample(true, num_sampled, unique, range_max, seed, "uniform", probability)


def log_uniform_candidate_sampler(
    true_classes: TensorLike,
    num_true: int,
    num_sampled: int,
    unique: bool,
    range_max: int,
    seed: int | None = None,
    name: str | None = None,
) -> Candidates:
    """As `uniform_candidate_sampler`, for classes in order of falling frequency, by Zipf's law."""
    true = _true_classes(true_classes, num_true)

    def probability(ids: Tensor) -> Tensor:
        return log1p(1 / cast(ids + 1, dtypes.float64)) / math.log1p(range_max)

    return _sample(true, num_sampled, unique, range_max, seed, "log_uniform", probability)


def fixed_unigram_candidate_sampler(
    true_classes: TensorLike,
    num_true: int,
    num_sampled: int,
    unique: bool,
    range_max: int,
    vocab_file: str = "",
    distortion: float = 1.0,
    num_reserved_ids: int = 0,
    num_shards: int = 1,
    shard: int = 0,
    unigrams: Any = (),
    seed: int | None = None,
    name: str | None = None,
) -> Candidates:
    """As `uniform_candidate_sampler`, with weights `unigrams ** distortion`.

    The weights may instead be the last field of each comma-separated line of `vocab_file`.
    """
    if bool(vocab_file) == bool(len(unigrams)):
        raise refusal("give either vocab_file or unigrams.")
    if (num_shards, shard) != (1, 0):
        raise NotImplementedError("fixed_unigram_candidate_sampler does not support shards")
    if vocab_file:
        lines = Path(vocab_file).read_bytes().splitlines()
        unigrams = [float(line.rpartition(b",")[2]) for line in lines if line]
    weights = np.asarray(unigrams, np.float64)
    if len(weights) + num_reserved_ids != range_max or not (weights >= 0).all():
        raise refusal(f"needs {range_max - num_reserved_ids} weights, none of them negative.")
    weights = np.concatenate([np.zeros(num_reserved_ids), weights**distortion])
    true, law = _true_classes(true_classes, num_true), np.cumsum(weights)
    return _sample(
        true, num_sampled, unique, range_max, seed, law, lambda ids: gather(weights, ids) / law[-1]
    )


def all_candidate_sampler(
    true_classes: TensorLike,
    num_true: int,
    num_sampled: int,
    unique: bool,
    seed: int | None = None,
    name: str | None = None,
) -> Candidates:
    """Each of `num_sampled` classes once, which turns a sampled loss into the full one."""
    true = creation.ones_like(_true_classes(true_classes, num_true), dtypes.float32)
    return Candidates(
        creation.range(num_sampled, dtype=dtypes.int64), true, creation.ones([num_sampled])
    )


def matches(true: Tensor, sampled: TensorLike) -> Tensor:
    """`[batch, true classes, candidates]`: whether the two are the same class."""
    return equal(true[:, :, None], cast(convert(sampled), true.dtype))


def compute_accidental_hits(
    true_classes: TensorLike,
    sampled_candidates: TensorLike,
    num_true: int,
    seed: int | None = None,
    name: str | None = None,
) -> AccidentalHits:
    """The examples and candidates' positions where a true class was sampled, and `-FLT_MAX`s."""
    hits = where(matches(_true_classes(true_classes, num_true), sampled_candidates))
    weights = creation.fill(shape(hits)[:1], dtypes.float32.min)
    return AccidentalHits(cast(hits[:, 0], dtypes.int32), hits[:, 2], cast(weights, dtypes.float32))
