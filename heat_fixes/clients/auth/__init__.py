"""Continuing an operation on the stack's trust when its token expires.

The caller is the user who started a stack operation. A trust is Keystone's way
for one user, the trustor, to delegate roles to another. Heat stores a trust to
its own service user with each stack. ``renewal.py`` decides when an operation
may move from the caller's token to that trust, and ``trusts.py`` logs in.
"""
