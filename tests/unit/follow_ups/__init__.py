"""Tests of ``heat_fixes.follow_ups``."""
