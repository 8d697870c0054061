"""Tests of ``heat_fixes.clients.auth``."""
