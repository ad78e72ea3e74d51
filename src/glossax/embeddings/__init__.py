"""Static word vectors: learning them from counts or by prediction, scoring them, and mapping them between languages."""
