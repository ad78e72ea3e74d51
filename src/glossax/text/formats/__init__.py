"""The formats that glossax reads and writes. `catalogue` lists them, and is the way in."""
