"""Finds options and sections in heat.conf that are misspelt or misplaced.

oslo.config silently ignores a name that it does not know, so the option that
the operator meant would keep its default. The loader logs each mistake as a
warning, and ``heat-fixes check`` reports it.

This module checks only names. A bad value, such as an unknown feature in
``enabled_features``, is refused by the option's type in ``opts.py``, and stops
the engine.
"""

import difflib
import glob
import os
from collections.abc import Iterable, Iterator

from oslo_config import cfg

from heat_fixes import opts
from heat_fixes.text import did_you_mean

# How alike, from 0 to 1 by difflib's ratio, a section's name and "heat_fixes"
# must be for the name to count as a misspelling.
_LEAST_SIMILARITY = 0.8


def files() -> list[str]:
    """Return the paths of the configuration files that Heat has read."""
    paths = list(getattr(cfg.CONF, 'config_file', None) or ())
    for directory in cfg.CONF.config_dirs:
        pattern = os.path.join(glob.escape(directory), '*.conf')
        paths += sorted(glob.glob(pattern))
    return [os.path.expanduser(path) for path in paths]


def mistakes() -> list[str]:
    """Return a message for each mistake, starting with the file's path."""
    messages: list[str] = []
    for path in files():
        sections: dict[str, dict[str, list[str]]] = {}
        try:
            cfg.ConfigParser(path, sections).parse()
        except OSError:
            # The engine may have read the file before it dropped privileges.
            continue
        for section, options in sections.items():
            for mistake in _mistakes_in(section, options):
                messages.append(f'{path}: {mistake}')
    return messages


def _mistakes_in(section: str, names: Iterable[str]) -> Iterator[str]:
    """Yield a message for each mistake in a section with these options."""
    valid_names = [option.name for option in opts.OPTS]
    if section.lower() == opts.GROUP:
        for name in names:
            if name == 'plugin_dirs':
                yield 'plugin_dirs belongs in [DEFAULT].'
            elif name not in valid_names:
                hint = did_you_mean(name.lower(), valid_names)
                yield f'[{section}] {name} is not an option.{hint}'
    elif difflib.get_close_matches(
        section.lower(), [opts.GROUP], cutoff=_LEAST_SIMILARITY
    ):
        yield f'[{section}] should be [{opts.GROUP}].'
    elif section == 'DEFAULT':
        for name in names:
            if name in valid_names:
                yield f'{name} belongs in [{opts.GROUP}], not [DEFAULT].'
