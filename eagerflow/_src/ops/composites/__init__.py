"""Values made of several tensors, which users and libraries define."""
