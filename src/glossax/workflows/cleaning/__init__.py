"""`glossax clean`: from a scrape and a small clean sample to a corpus."""
