"""Settles a resource's journal: duplicates, markers and late copies."""
