"""From the blocks of a page to HTML, figures and tables."""
