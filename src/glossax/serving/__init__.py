"""Models behind other interfaces: a web server, and spaCy."""
