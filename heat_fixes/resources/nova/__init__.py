"""Servers, key pairs and server groups."""
