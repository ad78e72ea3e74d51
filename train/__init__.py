"""The one training loop: state, sharding, optimiser, checkpoints and run folder. Knows no task by name."""
