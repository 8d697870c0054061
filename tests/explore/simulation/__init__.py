"""Runs one history: Heat's engines, a user and the faults, on the fake."""
