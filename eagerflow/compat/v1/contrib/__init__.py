"""The everyday parts of TensorFlow 1's `contrib`."""

from eagerflow.compat.namespaces import forwarding as _forwarding

__getattr__, __dir__ = _forwarding(__name__, None, "legacy_seq2seq=compat.v1.contrib.seq2seq")
