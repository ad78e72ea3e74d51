"""The hardware that a run uses: devices, hosts, the mesh, memory and the compilation cache."""
