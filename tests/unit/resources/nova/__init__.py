"""Tests of ``heat_fixes.resources.nova``."""
