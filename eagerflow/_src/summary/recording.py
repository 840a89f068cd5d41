"""The summary functions, which are one op: it writes a value when it runs."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from eagerflow._src.core import dtypes, shapes
from eagerflow._src.core.convert import convert
from eagerflow._src.core.dispatch import apply
from eagerflow._src.core.errors import ShapeError
from eagerflow._src.core.op import Effect, Kind, Op, Spec, Typed, require_dtype
from eagerflow._src.core.scopes import current_name_scope, inside_function, name_scope
from eagerflow._src.core.tensor import Array, Tensor
from eagerflow._src.formats import protos
from eagerflow._src.formats.tensor_protos import array_to_proto
from eagerflow._src.ops.arrays.conversion import cast
from eagerflow._src.summary import encoding
from eagerflow._src.summary.events import EventWriter
from eagerflow._src.summary.writers import defaults


def _images(batch: Array, most: int) -> Array:
    height, width = (str(size).encode() for size in batch.shape[1:3])
    return np.array([width, height, *map(encoding.png, batch[:most])], object)


def _clips(batch: Array, most: int, sample_rate: int) -> Array:
    rows = [(encoding.wav(clip, sample_rate), b"") for clip in batch[:most]]
    return np.array(rows, object).reshape(-1, 2)


# For each kind of summary: the dtypes and the rank that it takes, and what it stores.
_KINDS: dict[str, tuple[Any, int | None, Callable[..., Any]]] = {
    "scalars": (dtypes.REALS | dtypes.BOOLS, 0, lambda value: value.astype(np.float32)),
    "histograms": (dtypes.REALS | dtypes.BOOLS, None, encoding.histogram_buckets),
    "images": (dtypes.FLOATS | {dtypes.uint8}, 4, _images),
    "audio": (dtypes.FLOATS, 3, _clips),
    "text": ({dtypes.string}, None, np.asarray),
    "tensor": (dtypes.ANY, None, np.asarray),
    "messages": ({dtypes.string}, None, np.asarray),
}


def _infer(
    is_due: Typed, step: Typed, data: Typed, *options: Typed, kind: str, tag: str, **attrs: Any
) -> Spec:
    allowed, rank, _ = _KINDS[kind]
    require_dtype(allowed, data)
    for label, value, wanted in [("condition", is_due, 0), ("step", step, 0), ("data", data, rank)]:
        if wanted is not None and value.dims is not None and len(value.dims) != wanted:
            found = shapes.show(value.dims)
            raise ShapeError(f"the {label} of {tag!r} must have rank {wanted}, but is {found}.")
    if kind == "images" and data.dims and data.dims[-1] not in (None, 1, 2, 3, 4):
        raise ShapeError(f"images have 1 to 4 channels, but {tag!r} is {shapes.show(data.dims)}.")
    return Spec((), dtypes.bool_)


def _write(
    xp: Any,
    is_due: Array,
    step: Array,
    data: Array,
    *options: Array,
    kind: str,
    tag: str,
    metadata: bytes,
    events: EventWriter | None,
) -> Array:
    # A trace writes where the same code would in eager mode, else where it did when it was traced.
    events = events if defaults.writer is None else defaults.writer.events
    if not is_due or events is None:
        return np.array(False)
    event = protos.Event(step=int(step))
    if kind == "messages":
        for message in data.ravel():
            event.summary.MergeFrom(protos.parse(protos.Summary, message, "the data"))
    else:
        tensor = array_to_proto(_KINDS[kind][2](data, *map(int, options)))
        event.summary.value.add(tag=tag, tensor=tensor).metadata.MergeFromString(metadata)
    events.write(event)
    return np.array(True)


WRITE_SUMMARY = Op(
    "WriteSummary",
    impl=_write,
    infer=_infer,
    effect=Effect.HOST,
    attributes={"kind": Kind.OTHER, "tag": Kind.TEXT, "metadata": Kind.OTHER, "events": Kind.OTHER},
)


def should_record_summaries() -> Tensor:
    """Whether there is a default writer, and the condition of `record_if` holds."""
    return _condition() if defaults.writer is not None else convert(False)


def _condition() -> Tensor:
    condition = defaults.condition
    return convert(condition() if callable(condition) else condition, dtypes.bool_)


def _record(kind: str, tag: str, data: Any, step: Any, metadata: bytes, *options: Any) -> Tensor:
    step, writer = defaults.step if step is None else step, defaults.writer
    if (writer is None and (step is None or not inside_function())) or defaults.condition is False:
        return convert(False)
    if step is None:
        raise ValueError(f"summary {tag!r} has no step. Pass step=, or set a default one.")
    inputs = [_condition(), cast(step, dtypes.int64), convert(data() if callable(data) else data)]
    inputs += [cast(option, dtypes.int64) for option in options]
    events = writer and writer.events
    return apply(WRITE_SUMMARY, *inputs, kind=kind, tag=tag, metadata=metadata, events=events)


def _plot(plugin: str, name: str, data: Any, step: Any, description: Any, *options: Any) -> Tensor:
    metadata = encoding.plugin_metadata(plugin, description).SerializeToString()
    return _record(plugin, current_name_scope() + name, data, step, metadata, *options)


def scalar(name: str, data: Any, step: Any = None, description: str | None = None) -> Tensor:
    """Record one number. Like all of these, it gives whether anything was written."""
    return _plot("scalars", name, data, step, description)


def histogram(
    name: str, data: Any, step: Any = None, buckets: Any = None, description: str | None = None
) -> Tensor:
    """Record how the finite elements spread over equal buckets, 30 by default."""
    return _plot("histograms", name, data, step, description, 30 if buckets is None else buckets)


def image(
    name: str, data: Any, step: Any = None, max_outputs: Any = 3, description: str | None = None
) -> Tensor:
    """Record the first images of `[count, height, width, channels]`: uint8, or floats in [0, 1]."""
    return _plot("images", name, data, step, description, max_outputs)


def audio(
    name: str,
    data: Any,
    sample_rate: Any,
    step: Any = None,
    max_outputs: Any = 3,
    encoding: str | None = None,
    description: str | None = None,
) -> Tensor:
    """Record the first clips of `[count, frames, channels]`, with samples in [-1, 1]."""
    if encoding not in (None, "wav"):
        raise ValueError(f"the only audio encoding is 'wav', got {encoding!r}")
    return _plot("audio", name, data, step, description, max_outputs, sample_rate)


def text(name: str, data: Any, step: Any = None, description: str | None = None) -> Tensor:
    """Record strings, which TensorBoard shows as Markdown."""
    return _plot("text", name, data, step, description)


def write(
    tag: str, tensor: Any, step: Any = None, metadata: Any = None, name: str | None = None
) -> Tensor:
    """Record any tensor. `metadata` is a `SummaryMetadata`, or its bytes."""
    encoded = metadata.SerializeToString() if hasattr(metadata, "SerializeToString") else metadata
    return _record("tensor", tag, tensor, step, encoded or b"")


def write_raw_pb(tensor: Any, step: Any = None, name: str | None = None) -> Tensor:
    """Record serialised `Summary` messages."""
    return _record("messages", "", tensor, step, b"")


@contextmanager
def summary_scope(
    name: str, default_name: str = "summary", values: Any = None
) -> Iterator[tuple[str, str]]:
    """A name scope for a custom summary's ops. Gives the summary's tag, and the scope."""
    name = name or default_name
    tag = current_name_scope() + name
    with name_scope(re.sub(r"[^A-Za-z0-9_./-]", "", name).strip("_/-") or default_name) as scope:
        yield tag, scope
