"""The Flax modules of the backbones that are more than the Transformer of `encoder.py`."""
