"""`glossax vectors` and `glossax map`: static word vectors, within a language and between two."""
