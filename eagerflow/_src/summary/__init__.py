"""Values for TensorBoard to draw, and the files that hold them."""
