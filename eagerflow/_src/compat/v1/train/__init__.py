"""TensorFlow 1's optimizers, savers, hooks and input queues."""
