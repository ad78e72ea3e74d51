"""Making a model smaller: `glossax distill`, and the ranking behind the key `prune`."""
