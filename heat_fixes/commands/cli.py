"""The ``heat-fixes`` command."""

from __future__ import annotations

import argparse
import importlib
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

import heat_fixes
from heat_fixes import compat

_CENTURY_MINUTES = 100 * 365 * 24 * 60


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f'{self.prog}: {message}. See --help.\n')


def _minutes(text: str) -> int:
    if not (text.isdecimal() and int(text) <= _CENTURY_MINUTES):
        raise argparse.ArgumentTypeError(f'{text!r} is no number of minutes')
    return int(text)


def _add_configuration(parser: argparse.ArgumentParser, dest: str) -> None:
    for flag in ('--config-file', '--config-dir'):
        parser.add_argument(
            flag,
            dest=dest,
            action='append',
            default=[],
            type=f'{flag}={{}}'.format,
            metavar='PATH',
            help='as given to heat-engine; may be repeated',
        )


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog='heat-fixes', description=__doc__)
    version = f'%(prog)s {heat_fixes.__version__}'
    parser.add_argument('--version', action='version', version=version)
    # As with heat-status, these may also come before the command.
    _add_configuration(parser, 'before')
    commands = parser.add_subparsers(dest='command', required=True)
    commands.add_parser(
        'plugin-dir', help="print the directory for Heat's plugin_dirs"
    )
    added: dict[str, Any] = {}
    for name, purpose in (
        ('check', 'say which fixes a configuration makes active'),
        ('stacks', 'list the stacks that have failed or are stuck'),
        ('leftovers', 'list what may have been left in the cloud'),
    ):
        added[name] = commands.add_parser(name, help=purpose)
        added[name].add_argument(
            '--json', action='store_true', help='print JSON'
        )
        _add_configuration(added[name], 'after')
    for name in ('stacks', 'leftovers'):
        added[name].epilog = 'Exits 0 if there are none, 1 if any, 2 on error.'
        added[name].add_argument('--project', metavar='ID', help='only its')
    choice = added['leftovers'].add_mutually_exclusive_group()
    choice.add_argument(
        '--all', action='store_true', help='list closed ones too'
    )
    choice.add_argument(
        '--dismiss',
        metavar='ID',
        type=str.strip,
        help="close one, by its id or its object's, and delete nothing",
    )
    for flag, default, purpose in (
        ('--older-than', 0, 'only if the last operation began so long ago'),
        ('--stuck-after', 60, 'when one in progress is listed (default: 60)'),
    ):
        added['stacks'].add_argument(
            flag,
            type=_minutes,
            default=default,
            metavar='MINUTES',
            help=purpose,
        )
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    args = _parser().parse_args(argv)
    if args.command == 'plugin-dir':
        print(heat_fixes.plugin_dir())
        return 0
    module = 'check' if args.command == 'check' else 'reports'
    try:
        compat.choose_threads()
        command = importlib.import_module(f'heat_fixes.commands.{module}')
    except ImportError as error:
        print(
            f'heat-fixes: {error}. Install heat-fixes into the Python '
            'environment that runs heat-engine.',
            file=sys.stderr,
        )
        return 255
    if args.command == 'check':
        return command.run(args.before + args.after, args.json)
    return command.run(args, args.before + args.after)
