"""The ``heat-fixes`` command."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence

import heat_fixes
from heat_fixes import compat


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog='heat-fixes', description=__doc__)
    commands = parser.add_subparsers(dest='command', required=True)
    commands.add_parser(
        'plugin-dir', help="print the directory for Heat's plugin_dirs"
    )
    check = commands.add_parser(
        'check', help='say which fixes a configuration makes active'
    )
    check.add_argument('--json', action='store_true', help='print JSON')
    # As with heat-status, these may also come before the command.
    for each, dest in ((parser, 'before'), (check, 'after')):
        for flag in ('--config-file', '--config-dir'):
            each.add_argument(
                flag,
                dest=dest,
                action='append',
                default=[],
                type=f'{flag}={{}}'.format,
                metavar='PATH',
                help='as given to heat-engine; may be repeated',
            )
    args = parser.parse_args(argv)
    if args.command == 'plugin-dir':
        print(heat_fixes.plugin_dir())
        return 0
    try:
        compat.choose_threads()
        from heat_fixes import check as checks
    except ImportError as error:
        print(
            f'heat-fixes: {error}. Install heat-fixes into the Python '
            'environment that runs heat-engine.',
            file=sys.stderr,
        )
        return 255
    return checks.run(args.before + args.after, args.json)
