"""The entry point that Heat finds through ``plugin_dirs``.

Heat imports this file under a module name of Heat's own, perhaps more than
once. The file therefore keeps no state, and leaves all work to the installed
``heat_fixes`` package.
"""

import sys


def resource_mapping() -> 'dict[str, type]':
    """Install the fixes, and return the resource classes by type name.

    Heat calls this function of every plugin module as it starts. Raise
    ImportError if Heat's Python cannot import ``heat_fixes``.
    """
    try:
        from heat_fixes import loader
    except ImportError as error:
        raise ImportError(
            f'{__file__} is on plugin_dirs, but {sys.executable} cannot '
            f'import heat_fixes ({error}). Install it beside Heat.'
        ) from error
    return loader.load()
