"""The run folder: its layout, its lock, and its copy in a bucket."""
