"""The search for a language's best treatment."""
