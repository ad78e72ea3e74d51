"""How text becomes the positions that a backbone reads. Subwords, the usual way, are in `subwords/`."""
