"""Tests of ``heat_fixes.engine.resume``."""
