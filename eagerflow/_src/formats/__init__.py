"""File formats: TensorFlow's messages, records and tensor bundles, and saved graphs."""
