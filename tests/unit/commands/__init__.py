"""Tests of ``heat_fixes.commands``."""
