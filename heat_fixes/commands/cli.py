"""Parses the command line of ``heat-fixes``, and runs the subcommand.

Heat is imported only for a subcommand that needs it, so that ``--help``,
``--version`` and ``plugin-dir`` work where Heat is not installed.
"""

from __future__ import annotations

import argparse
import functools
import importlib
import sys
from collections.abc import Sequence
from typing import NoReturn

import heat_fixes
from heat_fixes import compat

# The most minutes that a flag accepts: a century. A far larger number would
# overflow the date from which it is subtracted.
_MOST_MINUTES = 100 * 365 * 24 * 60
_EXIT_USAGE = 2
_EXIT_CANNOT_IMPORT = 255


class _Parser(argparse.ArgumentParser):
    """An argument parser whose errors take one line."""

    def error(self, message: str) -> NoReturn:
        """Print an error without argparse's usage text, and exit."""
        self.exit(_EXIT_USAGE, f'{self.prog}: {message}. See --help.\n')


def _minutes(text: str) -> int:
    """Convert a flag's value to a whole number of minutes."""
    if not (text.isdecimal() and int(text) <= _MOST_MINUTES):
        raise argparse.ArgumentTypeError(f'{text!r} is no number of minutes')
    return int(text)


def _as_oslo_argument(flag: str, path: str) -> str:
    return f'{flag}={path}'


def _add_config_flags(parser: argparse.ArgumentParser, dest: str) -> None:
    """Add ``--config-file`` and ``--config-dir`` to a parser.

    Both flags append to the one list ``dest``, as arguments for oslo.config.
    That keeps their order, which decides whose values win.
    """
    for flag, what in (
        ('--config-file', 'this file'),
        ('--config-dir', 'the *.conf files in this directory'),
    ):
        parser.add_argument(
            flag,
            dest=dest,
            action='append',
            default=[],
            type=functools.partial(_as_oslo_argument, flag),
            metavar='PATH',
            help=f"read Heat's configuration from {what}, as heat-engine "
            'does; this flag may be repeated',
        )


def _add_common_flags(parser: argparse.ArgumentParser) -> None:
    """Add the flags of every subcommand that reads Heat's configuration."""
    parser.add_argument(
        '--json',
        action='store_true',
        help='print the result as JSON instead of a table',
    )
    _add_config_flags(parser, 'config_after')


def _add_stuck_after_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        '--stuck-after',
        type=_minutes,
        default=60,
        metavar='MINUTES',
        help='count a stack as stuck once it has been in progress for this '
        'many minutes (default: %(default)s)',
    )


def _add_metrics_flags(parser: argparse.ArgumentParser) -> None:
    _add_config_flags(parser, 'config_after')
    _add_stuck_after_flag(parser)
    parser.add_argument(
        '--output',
        metavar='PATH',
        help='replace this file with the metrics in one step, instead of '
        'printing them',
    )


def _add_stacks_flags(parser: argparse.ArgumentParser) -> None:
    _add_common_flags(parser)
    parser.add_argument(
        '--project',
        metavar='ID',
        help='list only the stacks of the project with this ID',
    )
    parser.add_argument(
        '--older-than',
        type=_minutes,
        default=0,
        metavar='MINUTES',
        help='list only the stacks whose last operation began at least this '
        'many minutes ago (default: %(default)s)',
    )
    _add_stuck_after_flag(parser)


def _add_leftovers_flags(parser: argparse.ArgumentParser) -> None:
    _add_common_flags(parser)
    parser.add_argument(
        '--project',
        metavar='ID',
        help='list or dismiss only the leftovers of the project with this ID',
    )
    exclusive = parser.add_mutually_exclusive_group()
    exclusive.add_argument(
        '--all',
        action='store_true',
        help='also list the leftovers that have been closed; these do not '
        'affect the exit status',
    )
    exclusive.add_argument(
        '--dismiss',
        metavar='ID',
        type=str.strip,
        help='close each leftover whose id or physical_id is ID, so that the '
        'engines stop following it up; this deletes nothing from the cloud',
    )


def _parser() -> argparse.ArgumentParser:
    """Return the parser for ``heat-fixes`` and its subcommands."""
    parser = _Parser(
        prog='heat-fixes',
        description='Check the installation of the heat_fixes plugin for '
        'OpenStack Heat, and list the stacks and cloud objects that need an '
        "operator's attention.",
        epilog='Run "heat-fixes COMMAND --help" for the flags of a command.',
    )
    parser.add_argument(
        '--version',
        action='version',
        version=f'%(prog)s {heat_fixes.__version__}',
        help='print the version of heat-fixes and exit',
    )
    # As with heat-status, these flags may also come before the subcommand.
    _add_config_flags(parser, 'config_before')
    subparsers = parser.add_subparsers(dest='command', required=True)

    subparsers.add_parser(
        'plugin-dir',
        help="print the directory to add to Heat's plugin_dirs option",
        description='Print the directory that holds the plugin. To activate '
        'the plugin, add this directory to plugin_dirs in the [DEFAULT] '
        'section of heat.conf, and restart heat-engine.',
    )

    check = subparsers.add_parser(
        'check',
        help="report which fixes Heat's configuration makes active",
        description="Load Heat's configuration and plugins as heat-engine "
        'would, and report whether heat_fixes loads and which of its '
        'features, resource types and guards are active. This command '
        'examines the configuration files. To ask the running engines, use '
        '"heat-fixes status".',
        epilog='The exit status is 0 if every check succeeds, 1 if there is a '
        'warning, 2 if a check fails, and 255 if Heat cannot be imported.',
    )
    _add_common_flags(check)

    status = subparsers.add_parser(
        'status',
        help='report which plugin and settings each engine is running',
        description='Ask each running engine, over the message bus, for its '
        'version of heat_fixes, its features and its options.',
        epilog='The exit status is 0 if all engines that answer run the same '
        'plugin with the same settings, 1 if any lacks the plugin or they '
        'differ, 2 if none answers or on an error, and 255 if Heat cannot be '
        'imported.',
    )
    _add_common_flags(status)

    metrics = subparsers.add_parser(
        'metrics',
        help="print metrics in Prometheus's text format",
        description='Count the stacks that have failed or are stuck, the '
        'leftovers, the engines, and the faults that the engines have '
        "overcome, for node_exporter's textfile collector.",
        epilog='The exit status is 0 whatever the counts are, 2 on an error, '
        'and 255 if Heat cannot be imported.',
    )
    _add_metrics_flags(metrics)

    stacks = subparsers.add_parser(
        'stacks',
        help='list the stacks that have failed or are stuck in progress',
        description='List the top-level stacks that have failed or are stuck '
        'in progress, each with the innermost resource at fault. This command '
        "only reads Heat's database, and works whether or not the plugin is "
        'active.',
        epilog='The exit status is 0 if no stack is listed, 1 if any stack is '
        'listed, 2 on an error, and 255 if Heat cannot be imported.',
    )
    _add_stacks_flags(stacks)

    leftovers = subparsers.add_parser(
        'leftovers',
        help='list the objects that stacks may have left in the cloud',
        description='List the leftovers, which are the objects that stack '
        'operations may have left in the cloud, each with the command that '
        "removes it. This command uses only Heat's database, and changes "
        'nothing unless --dismiss is given.',
        epilog='The exit status is 0 if no leftover is open or followed, 1 if '
        'any is, 2 on an error, and 255 if Heat cannot be imported. With '
        '--dismiss, it is 0 if a leftover was closed and 2 if none matched.',
    )
    _add_leftovers_flags(leftovers)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run the ``heat-fixes`` command, and return its exit status."""
    args = _parser().parse_args(argv)
    if args.command == 'plugin-dir':
        print(heat_fixes.plugin_dir())
        return 0
    module_name = 'check' if args.command == 'check' else 'reports'
    try:
        compat.choose_threads()
        module = importlib.import_module(f'heat_fixes.commands.{module_name}')
    except ImportError as error:
        print(
            f'heat-fixes: {error}. Install heat-fixes into the Python '
            'environment that runs heat-engine.',
            file=sys.stderr,
        )
        return _EXIT_CANNOT_IMPORT
    config_arguments = args.config_before + args.config_after
    if args.command == 'check':
        return module.run(config_arguments, args.json)
    return module.run(args, config_arguments)
