"""Tests of ``heat_fixes.resources.recovery``."""
