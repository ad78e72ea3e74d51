"""The Flax encoder, and its import from and export to Hugging Face format."""
