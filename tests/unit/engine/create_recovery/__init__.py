"""Tests of ``heat_fixes.engine.create_recovery``."""
