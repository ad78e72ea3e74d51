"""Commands that inspect or convert data."""
