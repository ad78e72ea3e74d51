"""Studies: grids of runs, and the measures taken on each."""
