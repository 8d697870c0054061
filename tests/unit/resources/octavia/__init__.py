"""Tests of ``heat_fixes.resources.octavia``."""
