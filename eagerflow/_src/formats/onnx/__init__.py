"""Graphs as ONNX models.

A converter is `convert(g, *inputs, **attrs)`. It adds nodes to the `Builder` `g`, and gives the
op's output or a list of them. A late attribute that is not constant comes as a `Value`.
"""
