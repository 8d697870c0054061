"""The file that Heat finds through ``plugin_dirs``.

Heat runs it under a name of its own, perhaps more than once, so it keeps no
state and imports the installed package.
"""

import sys


def resource_mapping() -> 'dict[str, type]':
    try:
        from heat_fixes import loader
    except ImportError as error:
        raise ImportError(
            f'{__file__} is on plugin_dirs, but {sys.executable} cannot '
            f'import heat_fixes ({error}). Install it beside Heat.'
        ) from error
    return loader.load()
