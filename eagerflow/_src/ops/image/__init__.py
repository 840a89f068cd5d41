"""The functions of `tf.image`, on `[height, width, channels]` images and batches of them."""
