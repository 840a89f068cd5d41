"""Calls whose results were recorded from TensorFlow. Run this with TensorFlow to record them."""

import functools
import json
from pathlib import Path

import numpy as np

RECORD = Path(__file__).with_suffix(".json")


def floats(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).random(shape, np.float32)


def pixels(*shape, seed=0):
    return (floats(*shape, seed=seed) * 256).astype(np.uint8)


def image_cases(tf):
    image, rgb = tf.image, floats(2, 3, 3)
    for method in [
        "bilinear",
        "nearest",
        "bicubic",
        "area",
        "lanczos3",
        "lanczos5",
        "gaussian",
        "mitchellcubic",
    ]:
        for antialias in (False, True):
            resize = functools.partial(image.resize, method=method, antialias=antialias)
            yield f"resize {method} {antialias}", lambda x, f=resize: f(x, [3, 7]), floats(11, 3, 1)
    yield "resize bytes", lambda x: image.resize(x, [2, 3]), pixels(2, 5, 1, 2)
    yield "resize nearest bytes", lambda x: image.resize(x, [2, 3], "nearest"), pixels(4, 6, 1)
    yield "keep aspect", lambda x: image.resize(x, [5, 4], "bilinear", True), floats(5, 7, 1)
    yield "resize_with_pad", lambda x: image.resize_with_pad(x, 6, 4), floats(5, 7, 1)
    yield "crop_or_pad", lambda x: image.resize_with_crop_or_pad(x, 5, 4), floats(1, 2, 7, 1)
    yield "central_crop", lambda x: image.central_crop(x, 0.45), floats(7, 10, 1)
    yield "crop box", lambda x: image.crop_to_bounding_box(x, 1, 2, 2, 1), pixels(3, 4, 2)
    yield "pad box", lambda x: image.pad_to_bounding_box(x, 1, 2, 4, 4), pixels(2, 2, 1)
    boxes = [[0.1, 0.2, 0.8, 0.9], [0.9, -0.2, 0.1, 1.1]]
    for method, size in [("bilinear", [3, 4]), ("nearest", [1, 4])]:
        crop = functools.partial(image.crop_and_resize, method=method, extrapolation_value=7.0)
        yield (
            f"boxes {method}",
            lambda x, f=crop, n=size: f(x, boxes, [1, 0], n),
            floats(2, 6, 4, 1),
        )
    for sigma in (0.0, 0.5):
        suppress = functools.partial(image.non_max_suppression_with_scores, soft_nms_sigma=sigma)
        yield (
            f"suppress {sigma}",
            lambda b, s, f=suppress: f(b, s, 12, 0.1, 0.2),
            floats(20, 4),
            floats(20),
        )
    for k in range(-1, 3):
        yield f"rot90 {k}", image.rot90, pixels(1, 2, 3, 1), np.int32(k)
        yield f"rot90 by {k}", functools.partial(image.rot90, k=k), pixels(2, 3, 1)
    for padding in ("SAME", "VALID"):
        geometry = [1, 2, 3, 1], [1, 2, 3, 1], [1, 2, 1, 1], padding
        yield padding, lambda x, g=geometry: image.extract_patches(x, *g), pixels(1, 4, 5, 2)
    for name in [
        "flip_left_right",
        "flip_up_down",
        "transpose",
        "rgb_to_grayscale",
        "rgb_to_hsv",
        "hsv_to_rgb",
        "rgb_to_yiq",
        "yiq_to_rgb",
        "rgb_to_yuv",
        "yuv_to_rgb",
        "per_image_standardization",
        "total_variation",
        "sobel_edges",
        "image_gradients",
    ]:
        yield name, getattr(image, name), floats(2, 2, 2, 3)
    yield "grey to hsv", image.rgb_to_hsv, np.float32([[0, 0, 0], [0.5, 0.5, 0.5], [1, 1, 0]])
    yield "grey bytes", image.rgb_to_grayscale, pixels(2, 3, 3)
    yield "flat standardization", image.per_image_standardization, rgb / 100
    for name in ["brightness", "contrast", "gamma", "hue", "saturation"]:
        adjust, amount = (
            getattr(image, f"adjust_{name}"),
            {"hue": -0.3, "brightness": 0.3}.get(name, 1.7),
        )
        for x in (rgb, pixels(2, 3, 3)):
            yield f"{name} {x.dtype}", lambda x, f=adjust, a=amount: f(x, a), x
    for x in (rgb, pixels(5), pixels(5).astype(np.int16) * 99):
        for dtype in ("uint8", "uint16", "float32"):
            yield f"{x.dtype} to {dtype}", lambda x, d=dtype: image.convert_image_dtype(x, d), x
    a, b = pixels(2, 13, 14, 2), pixels(2, 13, 14, 2) // 2 + pixels(2, 13, 14, 2, seed=1) // 3
    yield "psnr", lambda a, b: image.psnr(a, b, 255), a, b
    yield "ssim", lambda a, b: image.ssim(a, b, 255), a, b
    yield "ssim map", lambda a, b: image.ssim(a, b, 255, return_index_map=True), a, b
    yield "ms-ssim", lambda a, b: image.ssim_multiscale(a, b, 255, (0.4, 0.6), 4), a, b


def window_cases(tf):
    nn, x, w = tf.nn, floats(1, 5, 4, 2), floats(2, 3, 2, 2)
    yield "several batch axes", lambda x, w: nn.conv2d(x, w, 2, "VALID"), floats(2, 1, 4, 3, 2), w
    yield "no examples", lambda x, w: nn.conv2d(x, w, 2, "SAME"), x[:0], w
    yield "no windows", lambda x, w: nn.conv2d(x, w, 1, "VALID"), x[:, :1], w
    yield "atrous", lambda x, w: nn.atrous_conv2d(x, w, 2, "SAME"), x, w
    yield (
        "atrous back",
        lambda x, w: nn.atrous_conv2d_transpose(x, w, [1, 5, 4, 2], 2, "SAME"),
        x,
        w,
    )
    yield (
        "dilated depthwise",
        lambda x, w: nn.depthwise_conv2d(x, w, [1] * 4, "SAME", None, [2, 1]),
        x,
        w,
    )
    yield "conv1d back", lambda x, w: nn.conv1d_transpose(x, w, [5, 7, 3], 2), x[0], w[..., 0, :]
    y, one = floats(1, 2, 1, 4), ([1, 2, 2, 1], "VALID")
    yield (
        "by depthwise input",
        lambda w, y: nn.depthwise_conv2d_backprop_input([1, 5, 4, 2], w, y, *one),
        w,
        y,
    )
    yield (
        "by depthwise filter",
        lambda x, y: nn.depthwise_conv2d_backprop_filter(x, w.shape, y, *one),
        x,
        y,
    )
    for morph in (nn.dilation2d, nn.erosion2d):
        for padding in ("SAME", "VALID"):
            geometry = [1, 2, 1, 1], padding, "NHWC", [1, 2, 1, 1]
            yield (
                f"{morph.__name__.removesuffix('_v2')} {padding}",
                lambda x, f=morph, g=geometry: f(x, w[..., 0], *g),
                x - 2,
            )
    yield "pool 3-D", lambda x: nn.avg_pool3d(x, 2, 2, "SAME"), floats(1, 3, 2, 3, 1)
    yield "dilated pool", lambda x: nn.pool(x, [2, 2], "MAX", dilations=[3, 2]), x
    for flag in (False, True):
        pool = functools.partial(nn.max_pool_with_argmax, include_batch_in_index=flag)
        yield f"argmax {flag}", lambda x, f=pool: f(x, 3, 2, "SAME"), floats(2, 3, 4, 2)


def ctc_and_gradient(tf, time_major, blank, logits):
    labels = np.int32([[1, 1, 3], [3, 1, 0], [1, 0, 0], [0, 0, 0], [1, 3, 1]]) - (blank == -1)
    lengths = np.int32([3, 2, 1, 0, 3]), np.int32([5, 3, 1, 4, 3])
    with tf.GradientTape() as tape:
        tape.watch(logits)
        loss = tf.nn.ctc_loss(np.maximum(labels, 0), logits, *lengths, time_major, None, blank)
    return loss, tape.gradient(loss, logits)


def layer_cases(tf):
    nn, x, table = tf.nn, floats(3, 2), floats(7, 2)
    yield "crelu", nn.crelu, x - 0.5
    yield "weighted_moments", lambda x, w: nn.weighted_moments(x, [0], w), x, floats(3, 1)
    yield "statistics", lambda x: nn.normalize_moments(*nn.sufficient_statistics(x, [0], 0.5)), x
    yield "poisson", lambda n, z: nn.log_poisson_loss(n, z, True), np.round(x * 4), x
    yield "average loss", nn.compute_average_loss, x, floats(3)
    yield (
        "shards",
        lambda t: nn.embedding_lookup([t[:3], t[3:5], t[5:]], tf.constant([[6, 0], [3, 4]])),
        table,
    )

    def bags(values):
        return tf.SparseTensor([[0, 0], [0, 1], [0, 2], [2, 0]], values, [4, 3])

    for default in (None, 5):
        lookup = functools.partial(nn.safe_embedding_lookup_sparse, default_id=default)
        yield (
            f"safe lookup {default}",
            lambda t, i, w, f=lookup: f(t, bags(i), bags(w)),
            table,
            np.int64([1, -1, 3, 6]),
            np.float32([2, 1, 3, -1]),
        )
    labels, sampled = np.int64([[1, 4], [0, 2], [6, 5]]), (np.int64([4, 3, 0]), x, floats(3))
    for loss in (nn.nce_loss, nn.sampled_softmax_loss):
        yield (
            loss.__name__.removesuffix("_v2"),
            lambda t, x, f=loss: f(t, t[:, 0], labels, x, 3, 7, 2, sampled, True),
            table,
            x,
        )
    for major, blank in [(True, None), (False, -1), (False, 2)]:
        yield (
            f"ctc {major} {blank}",
            functools.partial(ctc_and_gradient, tf, major, blank),
            floats(5, 5, 4) * 3,
        )
    yield "hits", lambda s: nn.compute_accidental_hits(labels, s, 2), sampled[0]
    yield (
        "expected counts",
        lambda c: nn.fixed_unigram_candidate_sampler(
            c, 2, 4, False, 7, "", 0.75, 1, unigrams=[5, 3, 1, 1, 2, 8]
        )[1],
        labels,
    )


def detection_cases(tf):
    corners = floats(2, 9, 3, 2) * 0.5
    boxes = np.concatenate([corners, corners + 0.3 + floats(2, 9, 3, 2, seed=1) * 0.4], -1)
    suppress = tf.image.combined_non_max_suppression
    for name, own, options in [
        ("shared", boxes[:, :, :1], (2, 5, 0.4)),
        ("by class", boxes, (3, 20, 0.3, 0.5, True, False)),
    ]:
        yield f"combined {name}", lambda b, s, o=options: suppress(b, s, *o), own, floats(2, 9, 3)
    outlines = np.float32([[[0.1, 0.2, 0.8, 0.7], [-0.5, 0.5, 0.5, 2], [0.6, 0, 0.2, 1], [1] * 4]])
    yield "draw", tf.image.draw_bounding_boxes, floats(1, 6, 7, 1), outlines, floats(2, 4)


def parts(x):
    return [x.indices, x.values, x.dense_shape]


def sequence_cases(tf):
    nn, logits, lengths = tf.nn, floats(7, 3, 4) * 4, np.int32([7, 5, 3])
    for name, decode in {
        "greedy": nn.ctc_greedy_decoder,
        "greedy with repeats": lambda x, n: nn.ctc_greedy_decoder(x, n, False, 1),
        "beam": lambda x, n: nn.ctc_beam_search_decoder(x, n, 100, 3),
        "narrow beam": lambda x, n: nn.ctc_beam_search_decoder(x, n, 2),
        "merging beam": lambda x, n: tf.compat.v1.nn.ctc_beam_search_decoder(x, n, 50, 4),
    }.items():

        def decoded(x, n, decode=decode):
            paths, scores = decode(x, n)
            return [*[part for path in paths for part in parts(path)], scores]

        yield f"ctc {name}", decoded, logits, lengths
    sparse = tf.sparse.from_dense
    labels = np.int32([[1, 1, 2], [2, 0, 0], [1, 2, 0]])
    yield "v1 ctc", lambda y, x: tf.compat.v1.nn.ctc_loss(sparse(y), x, lengths), labels, logits
    a, b = ((floats(2, 3, n) * 4).astype(np.int32) for n in (6, 4))
    a[0, 0] = b[0, :2] = 0
    for normalize in (False, True):
        distance = functools.partial(tf.edit_distance, normalize=normalize)
        yield f"edits {normalize}", lambda a, b, f=distance: f(sparse(a), sparse(b)), a, b
    sets = tf.sets
    yield "union", lambda a, b: parts(sets.union(a, b)), a, b
    yield "intersection", lambda a, b: parts(sets.intersection(a, sparse(b))), a, b
    yield "difference", lambda a, b: parts(sets.difference(sparse(a), sparse(b), False)), a, b
    yield "set sizes", lambda a: sets.size(sparse(a)), a
    for sizes in [(), (3, 7), (1, 2)]:
        yield (
            f"wav {sizes}",
            lambda x, sizes=sizes: tf.audio.decode_wav(tf.audio.encode_wav(x, 8000), *sizes),
            floats(5, 2) * 2.4 - 1.2,
        )
    yield (
        "wav bytes",
        lambda x: tf.io.decode_raw(tf.audio.encode_wav(x, 441), tf.uint8),
        floats(3, 1),
    )


def ragged_cases(tf):
    ragged = tf.RaggedTensor
    functions = {
        "plus columns": lambda x, y, z: tf.add(x, [[1.0], [2], [3]]),
        "dense over": lambda x, y, z: tf.constant([[2.0]]) / tf.maximum(x, 0.5),
        "centred": lambda x, y, z: z - tf.reduce_max(z, -1, keepdims=True),
        "by row": lambda x, y, z: z * tf.reduce_sum(x, 1)[:, None, None],
        "by item": lambda x, y, z: z * tf.expand_dims(x, -1),
        "where": lambda x, y, z: tf.where(tf.greater(x, 0.5), x, tf.ones_like(x) * 7),
        "softmax": lambda x, y, z: tf.nn.softmax(x * 200),
        "dense ends": lambda x, y, z: tf.concat([tf.fill([3, 1], 9.0), x, tf.zeros([3, 2])], 1),
        "starts": lambda x, y, z: ragged.from_row_starts(x.values, [0, 1, 1]),
        "limits": lambda x, y, z: ragged.from_row_limits(x, [1, 3]),
        "nested": lambda x, y, z: ragged.from_nested_row_splits(z.flat_values, z.nested_row_splits),
        "stack dense": lambda x, y, z: tf.ragged.stack([x.values[:2], y.values]),
    }
    for axis in range(3):
        functions[f"concat {axis}"] = lambda x, y, z, a=axis: tf.concat([z, z * 2, z], a)
        functions[f"stack {axis}"] = lambda x, y, z, a=axis: tf.stack([x, y if a < 2 else -x], a)
    for name, function in functions.items():

        def filled(values, function=function):
            x, y = (ragged.from_row_lengths(values[:4], n) for n in ([3, 0, 1], [1, 2, 1]))
            z = x.with_values(ragged.from_row_lengths(values, [2, 1, 1, 2]))
            return function(x, y, z).to_tensor(-9.0)

        yield f"ragged {name}", filled, floats(6)


def all_cases(tf):
    """A name, a function and its arguments."""
    kinds = image_cases, window_cases, layer_cases, detection_cases, sequence_cases, ragged_cases
    return [case for cases in kinds for case in cases(tf)]


if __name__ == "__main__":
    import tensorflow

    lines = []
    for name, function, *arguments in all_cases(tensorflow):
        results = tensorflow.nest.flatten(function(*map(tensorflow.constant, arguments)))
        record = [[t.dtype.name, list(t.shape), " ".join(map(str, np.ravel(t)))] for t in results]
        lines.append(f"{json.dumps(name)}: {json.dumps(record)}")
    RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n")
