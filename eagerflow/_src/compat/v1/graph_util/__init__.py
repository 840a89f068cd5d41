"""Importing, cutting and freezing `GraphDef`s."""
