"""`tf.queue`."""

from eagerflow._src.io.queues import FIFOQueue, PaddingFIFOQueue, QueueBase, RandomShuffleQueue
