"""A run folder during training: its models, its lock, and its local copy if it is in a bucket."""
