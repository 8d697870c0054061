"""Tests of ``heat_fixes.clients.http``."""
