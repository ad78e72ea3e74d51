"""Learning to split running text into sentences, tokens and words."""
