"""Formats of texts, or pairs of texts, that have labels."""
