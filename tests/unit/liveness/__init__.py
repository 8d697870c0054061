"""Tests of ``heat_fixes.liveness``."""
