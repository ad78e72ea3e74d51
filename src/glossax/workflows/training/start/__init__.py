"""The model that a run starts from: finding it, checking the keys against it, changing it, and what of it trains."""
