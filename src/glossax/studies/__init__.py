"""Experiments made of several runs.

`cells.plan` turns a study's config into cells (runs), and `cells.study` runs them. `adapt` implements `glossax adapt`.
"""
