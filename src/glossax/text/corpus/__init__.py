"""Raw text for pretraining, from documents to packed rows."""
