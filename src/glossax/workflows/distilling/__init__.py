"""`glossax distill`."""
