"""The training loop that all tasks share, with its state, optimiser, checkpoints and run folder.

It uses the sharding of `devices.sharding`, and has no task-specific code.
"""
