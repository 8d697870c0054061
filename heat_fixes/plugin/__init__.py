"""The directory for Heat's ``plugin_dirs``."""
