"""Tells whoever is on call of alarms, and of readings that stop."""
