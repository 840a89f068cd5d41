"""`tf.summary`: values for TensorBoard to draw, from eager and traced code."""

from eagerflow._src.summary.graphs import graph, trace_export, trace_off, trace_on
from eagerflow._src.summary.recording import (
    audio,
    histogram,
    image,
    scalar,
    should_record_summaries,
    text,
    write,
)
from eagerflow._src.summary.writers import (
    SummaryWriter,
    create_file_writer,
    create_noop_writer,
    flush,
    record_if,
)
from eagerflow.summary import experimental, projector
from eagerflow.summary.projector import embedding
