"""`tf.config.optimizer`."""


def set_jit(enabled: bool | str) -> None:
    """A performance hint, which is ignored: graphs are always compiled."""
