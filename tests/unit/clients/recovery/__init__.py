"""Tests of ``heat_fixes.clients.recovery``."""
