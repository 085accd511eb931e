"""Judging rows as they come. This holds the only state that a reading changes."""
