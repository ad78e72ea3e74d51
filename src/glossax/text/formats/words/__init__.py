"""Formats of sentences that have a tag on each word."""
