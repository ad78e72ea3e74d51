"""Tasks that give each word one tag."""
