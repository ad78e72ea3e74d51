"""Edits to a model: adding adapters or LoRA, removing layers, and changing the vocabulary."""
