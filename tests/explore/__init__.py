"""Searches for wrong results, by running seeded histories on the fake.

A history is a list of lines. Each is an operation of a user's, or a fault that
meets the operation above it. docs/contributor/explorer.rst is the manual.
"""
