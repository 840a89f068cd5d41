"""`compat.v1.summary`: ops that give serialised `Summary` messages, and their writer."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

import numpy as np

from eagerflow._src.compat.v1.graphs import (
    GraphKeys,
    add_to_collections,
    get_collection,
    name_scope,
)
from eagerflow._src.core import dtypes, shapes
from eagerflow._src.core.context import executing_eagerly
from eagerflow._src.core.convert import convert
from eagerflow._src.core.dispatch import apply
from eagerflow._src.core.errors import InvalidArgumentError, ShapeError
from eagerflow._src.core.op import Kind, Op, Spec, Typed, require_dtype
from eagerflow._src.core.tensor import Array, Tensor, TensorLike
from eagerflow._src.formats import protos
from eagerflow._src.formats.tensor_protos import array_to_proto
from eagerflow._src.summary import encoding
from eagerflow._src.summary.events import EventWriter, read_events

Collections = Iterable[str] | None
summary_iterator = read_events
_BUCKETS = 30


def _summary_op(
    name: str,
    values: Callable[..., list[dict[str, Any]]],
    allowed: Any,
    rank: int | None = None,
    **attributes: Kind,
) -> Op:
    def infer(x: Typed, **attrs: Any) -> Spec:
        require_dtype(allowed, x)
        if rank is not None and x.dims is not None and len(x.dims) != rank:
            raise ShapeError(f"needs a tensor of rank {rank}, got shape {shapes.show(x.dims)}.")
        return Spec((), dtypes.string)

    def impl(xp: Any, x: Array, **attrs: Any) -> bytes:
        return protos.Summary(value=values(x, **attrs)).SerializeToString()  # type: ignore[no-any-return]

    return Op(name, impl=impl, infer=infer, attributes={"tag": Kind.TEXT, **attributes})


def _scalar(x: Array, *, tag: str) -> list[dict[str, Any]]:
    if x.size != 1:
        raise ShapeError(f"{tag} must be one number, but has shape {shapes.show(x.shape)}.")
    return [{"tag": tag, "simple_value": float(x.item())}]


def _histogram(x: Array, *, tag: str) -> list[dict[str, Any]]:
    values = x.astype(np.float64).ravel()
    if not np.isfinite(values).all():
        raise InvalidArgumentError(f"{tag} holds NaN or infinity.")
    _, limits, counts = encoding.histogram_buckets(values, _BUCKETS).T
    low, high = (values.min(), values.max()) if values.size else (0, 0)
    totals = {"min": low, "max": high, "num": values.size, "sum": values.sum()}
    histo = totals | {"sum_squares": (values**2).sum(), "bucket_limit": limits, "bucket": counts}
    return [{"tag": tag, "histo": histo}]


def _as_bytes(picture: Array) -> Array:
    """Scaled so that the largest value is 255; or, with negative values, so that 0 is grey."""
    if picture.dtype == np.uint8:
        return picture
    picture = np.nan_to_num(picture.astype(np.float32), posinf=0, neginf=0)
    span, zero = (127, 128) if picture.min(initial=0) < 0 else (255, 0)
    return (picture * (span / max(abs(picture).max(initial=0), 1e-6)) + zero).astype(np.uint8)


def _numbered(tag: str, kind: str, items: Array, most: int) -> list[tuple[str, Array]]:
    return [
        (f"{tag}/{kind}" + (f"/{n}" if most > 1 else ""), x) for n, x in enumerate(items[:most])
    ]


def _images(x: Array, *, tag: str, most: int) -> list[dict[str, Any]]:
    if x.shape[3] not in (1, 3, 4):
        raise ShapeError(f"{tag} must have 1, 3 or 4 channels, but has {x.shape[3]}.")
    sizes = dict(zip(["height", "width", "colorspace"], x.shape[1:], strict=True))
    return [
        {"tag": label, "image": sizes | {"encoded_image_string": encoding.png(_as_bytes(picture))}}
        for label, picture in _numbered(tag, "image", x, most)
    ]


def _sounds(x: Array, *, tag: str, most: int, rate: float) -> list[dict[str, Any]]:
    x = np.atleast_3d(x)
    common = {"sample_rate": rate, "length_frames": x.shape[1], "num_channels": x.shape[2]}
    common |= {"content_type": "audio/wav"}
    return [
        {"tag": label, "audio": common | {"encoded_audio_string": encoding.wav(clip, int(rate))}}
        for label, clip in _numbered(tag, "audio", x, most)
    ]


def _text(x: Array, *, tag: str) -> list[dict[str, Any]]:
    return [{"tag": tag, "tensor": array_to_proto(x), "metadata": encoding.plugin_metadata("text")}]


SCALAR = _summary_op("ScalarSummary", _scalar, dtypes.REALS)
HISTOGRAM = _summary_op("HistogramSummary", _histogram, dtypes.REALS)
IMAGE = _summary_op("ImageSummary", _images, dtypes.FLOATS | {dtypes.uint8}, 4, most=Kind.INTS)
AUDIO = _summary_op("AudioSummary", _sounds, dtypes.FLOATS, most=Kind.INTS, rate=Kind.NUMBER)
TEXT = _summary_op("TensorSummary", _text, {dtypes.string})
# Joining serialised messages joins their lists of values.
MERGE = Op(
    "MergeSummary",
    impl=lambda xp, *parts: b"".join(item for part in parts for item in part.flat),
    infer=lambda *parts: Spec((), require_dtype({dtypes.string}, *parts)),
)


def _add(
    op: Op, name: str, x: TensorLike, collections: Collections, family: str | None, **attrs: Any
) -> Tensor:
    name = re.sub(r"[^-/\w.]", "_", name, flags=re.ASCII).lstrip("/")
    with name_scope(f"{family}/{name}" if family else name) as scope:
        tag = f"{family}/{scope[:-1]}" if family else scope[:-1]
        summary = apply(op, convert(x), name=scope, tag=tag, **attrs)
    if not executing_eagerly():
        add_to_collections([GraphKeys.SUMMARIES] if collections is None else collections, summary)
    return summary


def scalar(
    name: str, tensor: TensorLike, collections: Collections = None, family: str | None = None
) -> Tensor:
    """A summary of one number."""
    return _add(SCALAR, name, tensor, collections, family)


def histogram(
    name: str, values: TensorLike, collections: Collections = None, family: str | None = None
) -> Tensor:
    """A summary of how the values are spread."""
    return _add(HISTOGRAM, name, values, collections, family)


def image(
    name: str,
    tensor: TensorLike,
    max_outputs: int = 3,
    collections: Collections = None,
    family: str | None = None,
) -> Tensor:
    """A summary of the first images of a `[batch, height, width, channels]` tensor."""
    return _add(IMAGE, name, tensor, collections, family, most=int(max_outputs))


def audio(
    name: str,
    tensor: TensorLike,
    sample_rate: float,
    max_outputs: int = 3,
    collections: Collections = None,
    family: str | None = None,
) -> Tensor:
    """A summary of the first clips of a `[batch, frames]` or `[batch, frames, channels]` tensor."""
    attrs = {"most": int(max_outputs), "rate": float(sample_rate)}
    return _add(AUDIO, name, tensor, collections, family, **attrs)


def text(name: str, tensor: TensorLike, collections: Collections = None) -> Tensor:
    """A summary of strings."""
    return _add(TEXT, name, tensor, collections, None)


def merge(
    inputs: Sequence[Any], collections: Collections = None, name: str | None = None
) -> Tensor:
    """One summary with the values of several."""
    merged = apply(MERGE, *[convert(x) for x in inputs or [b""]], name=name or "Merge/MergeSummary")
    add_to_collections(collections or (), merged)
    return merged


def merge_all(
    key: str = GraphKeys.SUMMARIES, scope: str | None = None, name: str | None = None
) -> Tensor | None:
    """The merged summaries of a collection, or None if it is empty."""
    summaries = get_collection(key, scope)
    return merge(summaries, name=name) if summaries else None


class FileWriter:
    """Writes events for TensorBoard. Each reaches the file at once, whatever the options say."""

    def __init__(
        self,
        logdir: Any,
        graph: Any = None,
        max_queue: int = 10,
        flush_secs: float = 120,
        graph_def: Any = None,
        filename_suffix: str | None = None,
    ) -> None:
        self._suffix = filename_suffix or ""
        self._writer = EventWriter(logdir, self._suffix)
        if graph is not None or graph_def is not None:
            self.add_graph(graph, graph_def=graph_def)

    def get_logdir(self) -> str:
        return self._writer.logdir

    def add_event(self, event: Any, global_step: Any = None) -> None:
        """Write an `Event`. After `close`, it starts a new file."""
        if global_step is not None:
            event.step = int(global_step)
        self.reopen()
        self._writer.write(event)

    def add_summary(self, summary: Any, global_step: Any = None) -> None:
        """Write a `Summary`, or the bytes that a summary op gave."""
        if isinstance(summary, Tensor):
            raise TypeError("add_summary takes a summary's value; pass sess.run(summary)")
        if isinstance(summary, bytes):
            summary = protos.parse(protos.Summary, summary, "the summary")
        self.add_event(protos.Event(summary=summary), global_step)

    def add_graph(self, graph: Any, global_step: Any = None, graph_def: Any = None) -> None:
        graph = graph_def if graph is None else graph
        message = graph.as_graph_def(add_shapes=True) if hasattr(graph, "as_graph_def") else graph
        self.add_event(protos.Event(graph_def=message.SerializeToString()), global_step)

    def add_session_log(self, session_log: Any, global_step: Any = None) -> None:
        self.add_event(protos.Event(session_log=session_log), global_step)

    def add_run_metadata(self, run_metadata: Any, tag: str, global_step: Any = None) -> None:
        """Does nothing: `tf.profiler.experimental` writes profiles."""

    def flush(self) -> None:
        self._writer.flush()

    def close(self) -> None:
        self._writer.close()

    def reopen(self) -> None:
        if self._writer.is_closed:
            self._writer = EventWriter(self._writer.logdir, self._suffix)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
