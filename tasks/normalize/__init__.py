"""Lexical normalisation."""
