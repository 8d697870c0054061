"""Renewal of the caller's token on the stack's trust."""
