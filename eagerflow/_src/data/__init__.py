"""Pipelines that feed a model."""
