"""Studies: grids of runs, called cells, and the measurements taken on each cell."""
