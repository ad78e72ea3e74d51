"""Transliteration from one script into another."""
