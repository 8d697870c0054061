"""Fixes for OpenStack Heat, loaded through ``plugin_dirs``."""

import os

__version__ = '1.1.0'


def plugin_dir() -> str:
    """The directory to list in Heat's ``plugin_dirs``."""
    return os.path.join(os.path.dirname(os.path.abspath(__file__)), 'plugin')
