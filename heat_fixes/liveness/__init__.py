"""Judges whether an engine process is alive."""
