"""Tests of ``heat_fixes.engine.delete_cleanup``."""
