"""Random crops keep to their limits."""

import numpy as np
import pytest

import eagerflow as tf

SIZE, OBJECT = [60, 90, 3], [[[0.5, 0.5, 0.9, 0.8]]]


def test_a_crop_has_the_shape_and_the_share_of_an_object_that_were_asked_for():
    sample = tf.function(
        lambda: tf.image.sample_distorted_bounding_box(SIZE, OBJECT, 0, 0.6, [0.5, 2], [0.1, 0.5])
    )
    crops = [[part.numpy() for part in sample()] for _ in range(200)]
    for (top, left, _), (height, width, channels), box in crops:
        inside = np.zeros(SIZE[:2], bool)
        inside[top : top + height, left : left + width] = True
        assert (inside.sum(), channels) == (height * width, -1)
        assert 0.1 <= inside.mean() <= 0.5 and 0.48 < width / height < 2.03
        assert inside[30:54, 45:72].mean() >= 0.6
        expected = np.array([top, left, top + height, left + width]) / [60, 90, 60, 90]
        np.testing.assert_allclose(box[0, 0], expected, 1e-6)
    assert len({crop[2].tobytes() for crop in crops}) > 190


def test_the_crop_is_the_whole_image_when_no_attempt_suits(run):
    def sample(boxes):
        return tf.image.stateless_sample_distorted_bounding_box(
            SIZE, boxes, [1, 2], 1, None, [0.1, 0.2]
        )

    begin, size, _ = run(sample, np.float32([[[0, 0, 1, 1]]]))
    assert (begin.tolist(), size.tolist()) == ([0, 0, 0], [60, 90, -1])


def test_a_crop_without_boxes_must_be_allowed():
    sample, none = tf.image.sample_distorted_bounding_box, tf.zeros([1, 0, 4])
    with pytest.raises(tf.errors.InvalidArgumentError, match="use_image_if_no_bounding_boxes"):
        sample(SIZE, none)
    size = sample(SIZE, none, area_range=[0.2, 0.3], use_image_if_no_bounding_boxes=True).size
    assert 0.2 <= float(size[0] * size[1]) / 5400 <= 0.3


def test_a_lower_jpeg_quality_changes_more():
    image = tf.random.uniform([16, 16, 1])
    low, high = (tf.image.random_jpeg_quality(image, q, q + 5) - image for q in (5, 95))
    assert tf.norm(high) < 0.2 * tf.norm(low)
