"""The machine under a run: devices, hosts, the mesh, memory and compiled programs."""
