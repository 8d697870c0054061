"""Serves a ``plugin_dirs`` that names the package itself.

Heat would then skip ``plugin/`` if an earlier directory had the same name.
"""

from heat_fixes.plugin.heat_fixes_loader import resource_mapping

__all__ = ['resource_mapping']
