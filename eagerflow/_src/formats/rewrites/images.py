"""Rewrites of the ops on images and sound."""

from __future__ import annotations

from typing import Any

import eagerflow as tf
from eagerflow._src.core.tensor import Tensor
from eagerflow._src.formats.portable.scopes import NoFormError
from eagerflow._src.formats.rewrites.foreign import REWRITES, counting, longs, raw, rewrites
from eagerflow._src.formats.tensorflow_types.building_layers import KernelMath
from eagerflow._src.ops.image.resizing import BICUBIC_STEPS, KERNELS

REWRITES.update(
    {
        "CropDecodedImage": lambda x, w: tf.slice(x, [w[0], w[1], 0], [w[2], w[3], -1]),
        "DecodeWav": lambda data, channels, samples: raw(
            "DecodeWav", data, desired_channels=channels, desired_samples=samples
        ),
        "DrawBoundingBoxesV2": lambda *inputs: raw("DrawBoundingBoxesV2", *inputs),
        "EncodeWav": lambda audio, rate: raw("EncodeWav", audio, rate),
        "ExtractJpegShape": lambda data, dtype: raw("ExtractJpegShape", data, output_type=dtype),
        "IsJpeg": lambda data: tf.equal(tf.strings.substr(data, 0, 3), b"\xff\xd8\xff"),
        "AdjustJpegQuality": lambda image, quality: raw(
            "DecodeJpeg", raw("EncodeJpegVariableQuality", image, quality)
        ),
    }
)


@rewrites("DecodeImage")
def _decode(
    data: Tensor, channels: int, dtype: Any, ratio: int, animation: str, fancy_upscaling: Any = True
) -> Any:
    if ratio != 1 or not fancy_upscaling:
        options = {"ratio": ratio, "fancy_upscaling": bool(fancy_upscaling)}
        return raw("DecodeJpeg", data, channels=channels, **options)
    options = {"dtype": dtype, "expand_animations": animation != "never"}
    image = raw("DecodeImage", data, channels=channels, **options)
    if animation == "always":
        return tf.reshape(image, tf.concat([[-1], tf.shape(image)[-3:]], 0))
    return image


@rewrites("EncodeImage")
def _encode(images: Tensor, format: str, options: Any) -> Any:
    given = dict(options)
    if format == "PNG":
        return raw("EncodePng", images, compression=given["compress_level"])
    if images.ndim not in (3, None):
        raise NoFormError
    return raw(
        "EncodeJpeg",
        images,
        quality=given["quality"],
        progressive=bool(given.get("progressive")),
        optimize_size=bool(given.get("optimize")),
        chroma_downsampling=given.get("subsampling") == "4:2:0",
    )


@rewrites("NonMaxSuppressionV5")
def _suppress(boxes: Tensor, scores: Tensor, *limits: Tensor, most: Any) -> Any:
    own = [tf.cast(limit, scores.dtype) for limit in limits]
    return raw("NonMaxSuppressionV5", boxes, scores, most, *own)[:2]


@rewrites("CombinedNonMaxSuppression")
def _suppress_combined(*inputs: Tensor, pads_by_class: Any, each: Any, most: Any) -> Any:
    options = {"pad_per_class": bool(pads_by_class), "clip_boxes": False}
    return raw("CombinedNonMaxSuppression", *inputs[:2], each, most, *inputs[2:], **options)


def _kernel_taps(old: Tensor, new: Tensor, method: str, antialias: bool) -> list[Tensor]:
    ratio = tf.cast(old, tf.float32) / tf.cast(new, tf.float32)
    centres = (tf.cast(counting(new), tf.float32)[:, None] + 0.5) * ratio
    if method == "nearest":
        return [tf.minimum(tf.cast(centres, tf.int64), old - 1), tf.ones([new, 1], tf.float64)]
    centres = tf.cast(centres - 0.5, tf.float64)
    if method == "bicubic" and not antialias:
        centres = tf.math.rint(centres * BICUBIC_STEPS) / BICUBIC_STEPS
    radius, kernel = KERNELS[method]
    stretch = tf.maximum(old / new, 1) if antialias else tf.ones([], tf.float64)
    first = tf.cast(tf.floor(centres - radius * stretch), tf.int64) + 1
    pixels = first + counting(tf.cast(tf.math.ceil(2 * radius * stretch), tf.int64))
    distances = abs(tf.cast(pixels, tf.float64) - centres) / stretch
    return [pixels, tf.where(distances < radius, kernel(KernelMath, distances), 0)]


@rewrites("ResizeTaps")
def _taps(old: Any, new: Any, method: str, antialias: bool) -> list[Tensor]:
    """For sizes that are not known until the graph runs."""
    old, new = longs(old), longs(new)
    if method == "area":
        starts = counting(new)[:, None] * old
        pixels = starts // new + counting(1 - -old // new)
        overlaps = tf.minimum(starts + old, (pixels + 1) * new) - tf.maximum(starts, pixels * new)
        weights = tf.cast(tf.maximum(overlaps, 0), tf.float64)
    else:
        pixels, weights = _kernel_taps(old, new, method, antialias)
    weights = tf.where((pixels >= 0) & (pixels < old), weights, 0)
    heaviest = tf.gather(pixels, tf.argmax(weights, 1)[:, None], batch_dims=1)
    pixels = tf.where(tf.equal(weights, 0), heaviest, pixels)
    shares = weights / tf.reduce_sum(weights, 1, keepdims=True)
    return [tf.cast(pixels, tf.int32), tf.cast(shares, tf.float32)]
