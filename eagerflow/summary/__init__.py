"""`tf.summary`: values for TensorBoard to draw, from eager and traced code."""

from eagerflow.summary import experimental, projector
from eagerflow.summary.graphs import graph, trace_export, trace_off, trace_on
from eagerflow.summary.projector import embedding
from eagerflow.summary.recording import (
    audio,
    histogram,
    image,
    scalar,
    should_record_summaries,
    text,
    write,
)
from eagerflow.summary.writers import (
    SummaryWriter,
    create_file_writer,
    create_noop_writer,
    flush,
    record_if,
)
