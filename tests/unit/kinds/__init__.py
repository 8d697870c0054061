"""Tests of ``heat_fixes.kinds``."""
