"""Builds the content of each kind of report: runs, studies, adaptations, similarity and model cards."""
