"""The end-to-end workflows behind the commands, each in its own module."""
