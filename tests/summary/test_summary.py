"""TensorBoard's own reader finds what was written, from eager and traced code."""

import io
import wave

import numpy as np
import pytest
from PIL import Image
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
from tensorboard.util.tensor_util import make_ndarray

import eagerflow as tf

pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning")  # TensorBoard's reader.


def record(step):
    tf.summary.scalar("loss", step * 2, step)
    with tf.summary.record_if(step > 0), tf.name_scope("layer"):
        tf.summary.histogram("w", [0.0, 1.0, 4.0, np.nan], step, buckets=2)
    tf.summary.image("picture", tf.fill([4, 2, 3, 1], 2.0), step, max_outputs=1)
    tf.summary.text("note", "<b>", step)


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["eager", "traced"])
def test_tensorboard_reads_each_kind(tmp_path, wrap):
    function, writer = wrap(record), tf.summary.create_file_writer(tmp_path)
    function(tf.constant(9))  # No writer is the default yet.
    with writer.as_default():
        function(tf.constant(0))
        function(tf.constant(1))
        tf.summary.trace_on()
        (traced := tf.function(tf.nn.softmax))(tf.ones([2]))
        tf.summary.trace_export("call", 0)
        tf.summary.graph(traced.get_concrete_function(tf.ones([2])).graph)
    writer.close()
    events = EventAccumulator(str(tmp_path), {"tensors": 0}).Reload()

    def values(tag):
        return {e.step: make_ndarray(e.tensor_proto).tolist() for e in events.Tensors(tag)}

    assert values("loss") == {0: 0, 1: 2}
    assert values("layer/w") == {1: [[0, 2, 2], [2, 4, 1]]}
    assert values("note")[1] == b"<b>"
    assert np.asarray(Image.open(io.BytesIO(values("picture")[0][2]))).tolist() == [[255] * 3] * 2
    assert b"Softmax" in events.Tensors("call")[0].tensor_proto.string_val[0]
    assert "Softmax" in [node.op for node in events.Graph().node]


def test_bad_summaries_are_refused_and_labels_stay_on_their_rows(tmp_path):
    writer = tf.summary.create_file_writer(tmp_path)
    with writer.as_default():
        with pytest.raises(ValueError, match="no step"):
            tf.summary.scalar("x", 1)
        with pytest.raises(ValueError, match="rank 0"):
            tf.summary.scalar("x", [1, 2], 0)
        tf.summary.embedding("../points", tf.eye(2), {"word": ["a\nb", "c\td"], "n": [1, 2]})
    writer.close()
    assert next(tmp_path.glob("*.tsv")).read_text() == "word\tn\na b\t1\nc d\t2\n"
    assert np.fromfile(next(tmp_path.glob("*.bytes")), "<f4").tolist() == [1, 0, 0, 1]


def test_audio_is_stored_as_wav_files(tmp_path):
    writer = tf.summary.create_file_writer(tmp_path)
    with writer.as_default(step=3):
        tf.summary.audio("beep", [[[0.0], [1.0], [-2.0]]], 8000)
    writer.close()
    (event,) = EventAccumulator(str(tmp_path)).Reload().Tensors("beep")
    with wave.open(io.BytesIO(event.tensor_proto.string_val[0])) as clip:
        assert (event.step, clip.getframerate()) == (3, 8000)
        assert np.frombuffer(clip.readframes(9), np.int16).tolist() == [0, 32767, -32767]
