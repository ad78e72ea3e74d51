"""The tasks in which a language model writes or scores text after a prompt."""
