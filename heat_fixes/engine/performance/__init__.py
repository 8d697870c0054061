"""The guards of the ``performance`` feature."""
