"""A stateful fake of the services, and a Heat that runs on it in-process.

Start from ``case.StackCase``. tests/contract.py holds the fake to what the
real services do.
"""
