"""The guards of the ``create_recovery`` feature."""
