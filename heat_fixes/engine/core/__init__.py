"""The guards of the ``core`` feature."""
