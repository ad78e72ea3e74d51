"""Where data comes from: paths, globs, buckets and named data sets."""
