"""Linear models on hand-made features, which take seconds to fit. A head keeps one whole in its tables."""
