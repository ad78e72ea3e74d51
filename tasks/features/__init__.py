"""How a word task gets a state for each word. Start at `states.py`."""
