"""Labels or scores for texts, and for pairs of texts."""
