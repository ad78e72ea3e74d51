"""The annotated text that programs work with. No JAX."""
