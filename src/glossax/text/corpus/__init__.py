"""Prepares raw text for pretraining: reads documents, tokenizes them and packs them into rows."""
