"""The entry point for a ``plugin_dirs`` that names this package's directory.

Heat would normally find the real entry point in the ``plugin`` subpackage. But
Heat loads only the first module of each name, so it skips that subpackage if
an earlier directory on ``plugin_dirs`` also has one named ``plugin``.
"""

from heat_fixes.plugin.heat_fixes_loader import resource_mapping

__all__ = ['resource_mapping']
