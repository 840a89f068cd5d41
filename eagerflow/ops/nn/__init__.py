"""The functions of `tf.nn` that are built from other ops."""
