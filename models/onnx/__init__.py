"""Writes a model as ONNX graphs, and runs those. Only `engine.py` is needed to run them, and it needs no JAX."""
