"""The guards of the ``hangs`` feature."""
