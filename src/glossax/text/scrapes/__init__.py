"""Extracts documents from what a scrape consists of: WARC, HTML, a Wikipedia dump, or any raw text."""
