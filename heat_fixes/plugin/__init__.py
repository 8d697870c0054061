"""The directory to list in Heat's ``plugin_dirs``.

Heat imports every module that it finds in such a directory, so this package
holds only the entry point.
"""
