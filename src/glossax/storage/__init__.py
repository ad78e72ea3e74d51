"""Files, buckets and the cache."""
