"""Private names of TensorFlow, each here because a library on the manual's page imports it."""
