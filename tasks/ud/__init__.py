"""Tagging, morphology and dependency parsing of treebanks."""
