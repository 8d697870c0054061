"""Tests of ``heat_fixes.engine.updates``."""
