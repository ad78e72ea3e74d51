"""Word alignment, and the projection of annotation along it. Pure functions of words, vectors and links."""
