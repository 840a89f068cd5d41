"""Normalisation and attention."""

from __future__ import annotations

from typing import Any

import eagerflow as tf
from keras_eagerflow.src.ops import numpy as knp
from keras_eagerflow.src.tensors import axes_of, cast, inexact, promoted, shape, widened


def moments(x: Any, axes: Any, keepdims: bool = False, synchronized: bool = False) -> Any:
    if synchronized:
        raise NotImplementedError("Argument synchronized=True is not supported with eagerflow.")
    x = inexact(x)
    found = tf.nn.moments(widened(x), axes_of(axes, x.ndim), keepdims=keepdims)
    return tuple(m if m.dtype is x.dtype else tf.saturate_cast(m, x.dtype) for m in found)


def batch_normalization(
    x: Any,
    mean: Any,
    variance: Any,
    axis: int,
    offset: Any = None,
    scale: Any = None,
    epsilon: float = 1e-3,
) -> Any:
    x = inexact(x)
    sizes = [1] * x.ndim
    sizes[axis] = -1
    mean, variance, offset, scale = (
        None if v is None else tf.reshape(cast(v, x.dtype), sizes)
        for v in (mean, variance, offset, scale)
    )
    return tf.nn.batch_normalization(x, mean, variance, offset, scale, epsilon)


def dot_product_attention(
    query: Any,
    key: Any,
    value: Any,
    bias: Any = None,
    mask: Any = None,
    scale: Any = None,
    is_causal: bool = False,
    flash_attention: bool | None = None,
    attn_logits_soft_cap: float | None = None,
) -> Any:
    if flash_attention:
        raise ValueError("Flash attention is not supported in the eagerflow backend.")
    query, key, value = promoted(query, key, value)
    if {query.ndim, key.ndim, value.ndim} != {4}:
        raise ValueError(
            "`dot_product_attention` only supports 4D inputs. Received: "
            f"query.shape={query.shape}, key.shape={key.shape}, value.shape={value.shape}."
        )
    _, queries, heads, depth = shape(query)
    if key.dims[2] != query.dims[2]:  # Groups of query heads share a key and a value.
        key, value = (tf.repeat(x, heads // shape(x)[2], 2) for x in (key, value))
    logits = tf.einsum("btnh,bsnh->bnts", widened(query), widened(key))
    logits *= cast(depth, logits.dtype) ** -0.5 if scale is None else cast(scale, logits.dtype)
    if bias is not None:
        logits += cast(bias, logits.dtype)
    if attn_logits_soft_cap is not None:
        logits = attn_logits_soft_cap * tf.tanh(logits / attn_logits_soft_cap)
    if is_causal:
        is_past = knp.tri(queries, shape(key)[1], dtype="bool")
        mask = is_past if mask is None else knp.logical_and(mask, is_past)
    if mask is not None:
        logits = tf.where(cast(mask, "bool"), logits, float(logits.dtype.min) / 2)
    return tf.einsum("bnts,bsnh->btnh", cast(tf.nn.softmax(logits), value.dtype), value)
