"""Sets up TensorBoard's embedding projector, which reads plain files beside the events."""

from eagerflow._src.summary.projector import embedding, visualize_embeddings
