"""Computations that analyse an encoder: similarity, probes, masks and bias. They are pure functions, with no I/O."""
