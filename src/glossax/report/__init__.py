"""Builds report pages, figures and tables from the files in a run folder. This package does not import JAX."""
