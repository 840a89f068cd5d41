"""TensorFlow's AutoGraph passes, which TensorFlow Probability imports even where it needs none."""

from __future__ import annotations

from typing import Any


class _Absent:
    """It can be subclassed, as `tfp.experimental.auto_batching` does on import, but not used."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        raise NotImplementedError("eagerflow does not have the insides of TensorFlow's AutoGraph")


Base = Transformer = Context = EntityInfo = Namer = _Absent
getnamespace = getfutureimports = parse_entity = parse_expression = _Absent
