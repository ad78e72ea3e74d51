"""The objectives of pretraining, and its further losses on parallel text."""
