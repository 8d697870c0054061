"""The guards of the ``updates`` feature."""
