"""Judges the paragraphs of a scrape: their language, their word order, and which are copies. No JAX and no I/O."""
