"""Commands for parallel text: aligning its words, and projecting annotation onto a translation."""
