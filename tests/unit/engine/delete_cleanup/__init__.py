"""Tests of the guards of the feature ``delete_cleanup``."""
