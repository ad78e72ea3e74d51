"""Renders the blocks of a page as HTML, figures and tables."""
