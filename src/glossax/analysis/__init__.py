"""Computations that analyse an encoder: CKA, retrieval and RANDOM-INIT. They are pure functions, with no I/O."""
