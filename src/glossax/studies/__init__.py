"""Experiments made of several runs.

`cells.plan` turns a study's config into cells (runs), and `cells.study` runs them. `typology` is the one study
that trains nothing. `adapt` implements `glossax adapt`.
"""
