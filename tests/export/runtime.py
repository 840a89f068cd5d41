"""Runs exported models in ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime

import eagerflow as tf


def run_model(model, *arrays):
    onnx.checker.check_model(model)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    names = [value.name for value in model.graph.input]
    return session.run(None, dict(zip(names, map(np.asarray, arrays), strict=True)))


def exported(function, *arrays, dynamic=1):
    """The first `dynamic` axes of each input may have any size."""
    specs = [
        tf.TensorSpec([None if axis < dynamic else n for axis, n in enumerate(a.shape)], a.dtype)
        for a in map(np.asarray, arrays)
    ]
    return tf.export.to_onnx(lambda *inputs: function(*inputs), inputs=specs)
