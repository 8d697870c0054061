"""The guards of the ``delete_cleanup`` feature."""
