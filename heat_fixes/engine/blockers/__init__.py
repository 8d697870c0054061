"""The guards of the ``blockers`` feature."""
