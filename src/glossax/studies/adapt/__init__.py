"""`glossax adapt`: searches for the best treatment (transliteration, new vocabulary, MLM-tuning) for a language."""
