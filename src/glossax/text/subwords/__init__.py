"""Tokenizers: using, learning and resizing their vocabularies."""
