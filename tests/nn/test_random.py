"""Candidate samplers and random changes to images."""

import numpy as np
import pytest

import eagerflow as tf
from eagerflow._src.ops.nn import candidates
from tests.modes import MODES, assert_agree
from tests.nn.recorded_cases import floats

image = tf.image


@pytest.mark.parametrize(
    ("sampler", "options", "weights"),
    [
        ("uniform", {}, np.ones(5)),
        ("log_uniform", {}, np.diff(np.log(np.arange(1, 7)))),
        (
            "fixed_unigram",
            {"unigrams": [9, 0, 4, 1], "distortion": 0.5, "num_reserved_ids": 1},
            np.array([0, 3, 0, 2, 1]),
        ),
    ],
)
def test_candidates_follow_their_law(sampler, options, weights):
    tf.random.set_seed(0)
    sample = getattr(candidates, f"{sampler}_candidate_sampler")
    drawn, expected, _ = sample([[0, 1, 2, 3, 4]], 5, 20_000, False, 5, **options)
    shares = weights / weights.sum()
    np.testing.assert_allclose(expected[0], shares * 20_000, rtol=1e-5)
    np.testing.assert_allclose(np.bincount(drawn) / 20_000, shares, atol=0.015)
    assert len(set(sample([[0]], 1, 3, True, 5, **options)[0].numpy())) == 3


def test_more_distinct_candidates_than_classes_are_refused():
    with pytest.raises(ValueError, match="6 candidates from 5 classes"):
        candidates.uniform_candidate_sampler([[0]], 1, 6, True, 5)


def test_each_image_of_a_batch_is_flipped_by_its_own_coin():
    tf.random.set_seed(0)
    flipped = image.random_flip_left_right(np.tile([[[[0], [1]]]], [400, 1, 1, 1])).numpy()
    assert (flipped.sum(2) == 1).all()
    assert 0.4 < flipped[:, 0, 0].mean() < 0.6


def test_a_random_crop_reaches_every_corner():
    tf.random.set_seed(0)
    grid = np.arange(12).reshape(3, 4)
    crops = [image.random_crop(grid, [2, 2]).numpy() for _ in range(80)]
    assert {int(crop[0, 0]) for crop in crops} == {0, 1, 2, 4, 5, 6}
    assert all((crop - crop[0, 0] == grid[:2, :2]).all() for crop in crops)
    with pytest.raises(tf.errors.InvalidArgumentError, match="larger"):
        image.random_crop(grid, [4, 2])


@pytest.mark.parametrize(
    "change",
    [
        image.stateless_random_flip_up_down,
        lambda x, seed: image.stateless_random_crop(x, [8, 2, 2, 3], seed),
        lambda x, seed: image.stateless_random_brightness(x, 0.3, seed),
        lambda x, seed: image.stateless_random_hue(x, 0.3, seed),
        lambda x, seed: image.stateless_random_contrast(x, 0.5, 2, seed),
        lambda x, seed: image.stateless_random_saturation(x, 0.5, 1, seed),
        lambda x, seed: tf.nn.experimental.stateless_dropout(x, 0.5, seed),
    ],
)
def test_a_stateless_change_depends_on_its_seed_alone(change):
    x, seed = floats(8, 9, 7, 3), np.int32([1, 2])
    expected = change(x, seed).numpy()
    assert not np.allclose(change(x, seed + 1), expected)
    for mode in MODES.values():
        assert_agree(mode(change, x, seed), expected)
