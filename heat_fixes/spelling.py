"""Finds options that oslo.config would ignore without a word."""

import difflib
import glob
import os
from collections.abc import Iterator

from oslo_config import cfg

from heat_fixes import opts


def files() -> list[str]:
    """The configuration files that have been read."""
    paths = list(getattr(cfg.CONF, 'config_file', None) or ())
    for directory in cfg.CONF.config_dirs:
        paths += sorted(
            glob.glob(os.path.join(glob.escape(directory), '*.conf'))
        )
    return [os.path.expanduser(path) for path in paths]


def mistakes() -> list[str]:
    found: list[str] = []
    for path in files():
        sections: dict[str, dict[str, list[str]]] = {}
        try:
            cfg.ConfigParser(path, sections).parse()
        except OSError:
            continue  # it was readable before the engine dropped privileges
        for section, options in sections.items():
            found += (
                f'{path}: {each}' for each in _in(section, list(options))
            )
    return found


def _in(section: str, names: list[str]) -> Iterator[str]:
    known = [option.name for option in opts.OPTS]
    if section.lower() == opts.GROUP:
        for name in names:
            if name == 'plugin_dirs':
                yield 'plugin_dirs belongs in [DEFAULT].'
            elif name not in known:
                close = difflib.get_close_matches(name.lower(), known, 1)
                hint = f' Did you mean {close[0]}?' if close else ''
                yield f'[{section}] {name} is not an option.{hint}'
    elif difflib.get_close_matches(section.lower(), [opts.GROUP], cutoff=0.8):
        yield f'[{section}] should be [{opts.GROUP}].'
    elif section == 'DEFAULT':
        for name in names:
            if name in known:
                yield f'{name} belongs in [{opts.GROUP}], not [DEFAULT].'
