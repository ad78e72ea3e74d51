"""File formats, tokenizers, packing and corpora. Imports no JAX."""
