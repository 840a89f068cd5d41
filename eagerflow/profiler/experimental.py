"""`tf.profiler.experimental`."""

from eagerflow._src.profiler.control import Profile, Trace, start, stop
from eagerflow._src.profiler.recording import ProfilerOptions
