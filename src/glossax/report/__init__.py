"""Pages, figures and tables, drawn from what a run folder holds. Imports no JAX."""
