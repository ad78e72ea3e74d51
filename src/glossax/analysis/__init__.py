"""Pure jitted functions of parameters and batches. No I/O."""
