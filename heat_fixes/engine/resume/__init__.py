"""The guards of the ``resume`` feature."""
