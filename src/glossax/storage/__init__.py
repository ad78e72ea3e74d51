"""Storage: local files, cloud buckets, the cache, and the layout of run folders."""
