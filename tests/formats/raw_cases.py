"""Calls of the types that only TensorFlow writes. Run with TensorFlow to record their results:

python -m tests.formats.raw_cases
"""

import inspect
from pathlib import Path

import numpy as np

RECORD = Path(__file__).parents[1] / "fixtures" / "tensorflow" / "raw_ops.npz"
_RANDOM = np.random.default_rng(0)


def draw(*shape):
    return _RANDOM.random(shape, "float32")


IMAGES, ROWS, SHARES = draw(1, 5, 4, 2), draw(3, 4) * 4 - 2, draw(3, 4)
TEXTS, AT = ["a b,c", "", ",d  e"], np.int64([[0, 0], [0, 1], [2, 0]])
SPARSE = AT, np.float32([1, -2, 3]), np.int64([3, 2])
FEATURES = [AT], [["a", "b", "c"]], [SPARSE[2]], [np.int64([[1, 2], [3, 4], [5, 6]])]
SPLITS, MAP = np.int64([0, 2, 2, 3]), np.float32([[1.31, 0.42, -3.1, -0.53, 1.7, -2.2, 0.01, 0]])
WINDOW = {"ksize": [1, 2, 2, 1], "strides": [1, 2, 1, 1], "padding": "SAME"}
LSTM = ROWS, draw(3, 2), draw(3, 2), draw(6, 8), draw(2), draw(2), draw(2), draw(8)

# Each is a type, its inputs in order, and its attributes. An update gets variables first.
CASES = [
    ("ApproximateEqual", (ROWS, ROWS + SHARES), {"tolerance": 0.5}),
    ("BatchToSpace", (draw(4, 2, 2, 1), [[0, 1], [1, 0]]), {"block_size": 2}),
    ("BiasAddGrad", (IMAGES,), {"data_format": "NCHW"}),
    ("BroadcastGradientArgs", ([3, 1, 2], [4, 1]), {}),
    ("Bucketize", (ROWS,), {"boundaries": [-1.0, 0.0, 1.0]}),
    ("ConcatOffset", (1, [[2, 3], [2, 5], [2, 1]]), {}),
    ("DenseBincount", ([[1, 1, 9], [0, 2, 2]], 3, np.float32([])), {}),
    ("EluGrad", (SHARES, ROWS), {}),
    ("FakeQuantWithMinMaxVars", (ROWS, -1.0, 0.7), {"num_bits": 4, "narrow_range": True}),
    ("FusedBatchNormGradV3", (draw(1, 5, 4, 2), IMAGES, *draw(4, 2)), {"is_training": False}),
    ("GRUBlockCell", (ROWS, draw(3, 2), draw(6, 4), draw(6, 2), draw(4), draw(2)), {}),
    *[
        (
            "ImageProjectiveTransformV3",
            (IMAGES, MAP, [4, 5], 0.5),
            {"interpolation": how, "fill_mode": mode},
        )
        for how in ("NEAREST", "BILINEAR")
        for mode in ("CONSTANT", "NEAREST", "REFLECT", "WRAP")
    ],
    ("ListDiff", ([4, 1, 4, 2], [2, 7]), {}),
    ("ListDiff", ([4, 1], np.int32([])), {}),
    ("LSTMBlockCell", LSTM, {"use_peephole": True, "cell_clip": 0.9}),
    ("MaxPoolV2", (IMAGES, WINDOW["ksize"], WINDOW["strides"]), {"padding": "SAME"}),
    ("AvgPoolGrad", (IMAGES.shape, draw(1, 3, 4, 2)), WINDOW),
    ("MirrorPadGrad", (ROWS, [[1, 0], [0, 1]]), {"mode": "REFLECT"}),
    ("NonMaxSuppressionV4", (draw(6, 4), draw(6), 8, 0.1, 0.2), {"pad_to_max_output_size": True}),
    ("RaggedBincount", (SPLITS, [1, 1, 0], 2, np.float32([2, 3, 4])), {}),
    ("RaggedGather", ([SPLITS], [7, 8, 9], [[2, 0], [1, 0]]), {"OUTPUT_RAGGED_RANK": 2}),
    (
        "RaggedTensorToTensor",
        (np.int64([-1, 3]), [7, 8, 9], 1, [SPLITS]),
        {"row_partition_types": ["ROW_SPLITS"]},
    ),
    ("ResizeBicubic", (IMAGES, [3, 7]), {}),
    ("ResizeBicubic", (IMAGES, [3, 7]), {"align_corners": True}),
    ("ResourceApplyAdagradV2", (0.1, 0.01, ROWS), {}),
    ("ResourceApplyAdam", (0.81, 0.98, 0.1, 0.9, 0.99, 0.01, ROWS), {"use_nesterov": True}),
    ("ResourceApplyKerasMomentum", (0.1, ROWS, 0.9), {"use_nesterov": True}),
    ("ResourceApplyMomentum", (0.1, ROWS, 0.9), {"use_nesterov": True}),
    ("ResourceApplyRMSProp", (0.1, 0.9, 0.5, 0.01, ROWS), {}),
    ("ResourceScatterMul", ([2, 0], ROWS[:2]), {}),
    ("ResourceStridedSliceAssign", ([1], [3], [1], ROWS[:2]), {}),
    ("ScaleAndTranslate", (IMAGES, [3, 6], [0.7, 1.2], [0.3, -0.5]), {"kernel_type": "triangle"}),
    ("SparseBincount", (AT, [1, 1, 0], SPARSE[2], 2, np.float32([])), {"binary_output": True}),
    (
        "SparseCross",
        FEATURES,
        {
            "hashed_output": True,
            "num_buckets": 0,
            "hash_key": 7,
            "out_type": "int64",
            "internal_type": "int64",
        },
    ),
    ("SparseCrossV2", (*FEATURES, "-"), {}),
    ("SparseFillEmptyRows", (*SPARSE, 9.0), {}),
    ("SparseSegmentSqrtN", (ROWS, [0, 2, 1], [0, 0, 2]), {}),
    ("SparseToDense", ([0, 2], [4], 5, 1), {}),
    ("StringSplit", (TEXTS, " ,"), {}),
    ("StringSplit", (TEXTS, ","), {"skip_empty": False}),
    ("StridedSliceGrad", ([4, 4], [0], [3], [1], ROWS), {}),
]


def results(tf, type, inputs, attrs):
    function = getattr(tf.raw_ops, type)
    names = [name for name in inspect.signature(function).parameters if name not in attrs]
    count = 0
    if type.startswith("Resource"):
        count = sum(
            name in ("var", "accum", "m", "v", "ms", "mom", "resource", "ref") for name in names
        )
    variables = [tf.Variable(SHARES + n) for n in range(count)]
    given = [*[getattr(variable, "handle", variable) for variable in variables], *inputs]
    found = function(**dict(zip(names, given, strict=False)), **attrs)
    arrays = [np.asarray(x.numpy()) for x in variables or tf.nest.flatten(found)]
    return [x.astype("S") if x.dtype == object else x for x in arrays]


if __name__ == "__main__":
    import tensorflow

    recorded = [results(tensorflow, *case) for case in CASES]
    arrays = {f"{n}_{k}": x for n, each in enumerate(recorded) for k, x in enumerate(each)}
    np.savez_compressed(RECORD, **arrays)
