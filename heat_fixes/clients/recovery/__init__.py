"""Finds out what a request did after its reply was lost."""
