import pytest

import eagerflow as tf
from eagerflow.compat import v1


def test_a_closed_queue_gives_what_it_has_and_then_ends():
    queue = tf.queue.PaddingFIFOQueue(5, [tf.int32, tf.string], [[None], []], ["ids", "text"])
    for n in 1, 2, 3:
        tf.function(queue.enqueue)({"ids": tf.range(n) + 1, "text": "a" * n})
    queue.close()
    batch = queue.dequeue_many(2)
    assert batch["ids"].numpy().tolist() == [[1, 0], [1, 2]]
    assert batch["text"].numpy().tolist() == [b"a", b"aa"]
    with pytest.raises(tf.errors.OutOfRangeError, match="1 of 2"):
        queue.dequeue_many(2)
    assert queue.dequeue_up_to(2)["ids"].shape == [1, 3]
    with pytest.raises(tf.errors.CancelledError):
        queue.enqueue({"ids": [1], "text": ""})


def test_a_seeded_shuffling_queue_repeats():
    def drained():
        queue = tf.queue.RandomShuffleQueue(20, 0, tf.int32, [[]], seed=1)
        queue.enqueue_many(tf.range(20))
        return queue.dequeue_many(20).numpy().tolist()

    assert drained() == drained() != sorted(drained()) == list(range(20))


def test_a_runner_fills_a_small_queue_until_its_input_ends():
    v1.disable_v2_behavior()
    number = v1.data.make_one_shot_iterator(tf.data.Dataset.range(10)).get_next()
    queue = v1.FIFOQueue(2, tf.int64, shapes=[()])
    v1.train.add_queue_runner(v1.train.QueueRunner(queue, [queue.enqueue(number)]))
    batch, coordinator = queue.dequeue_up_to(20), v1.train.Coordinator()
    with v1.Session() as session:
        v1.train.start_queue_runners(coord=coordinator)
        assert session.run(batch).tolist() == list(range(10))
        coordinator.request_stop()
        coordinator.join()
