"""Changes to a model: adapters, LoRA, fewer layers, another vocabulary."""
