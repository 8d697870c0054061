"""Runs the subcommands of ``heat-fixes`` that report on a running Heat.

``stacks`` and ``leftovers`` use only Heat's database. ``status`` and
``metrics`` also ask the engines, over Heat's message bus.
"""

from __future__ import annotations

import argparse
import json
import logging
import os
import re
import sys
from collections.abc import Sequence
from typing import Any

import oslo_messaging
import sqlalchemy as sql
from oslo_config import cfg
from oslo_db import exception as db_errors

from heat_fixes import compat
from heat_fixes.commands import engines, leftovers, stacks, status, table
from heat_fixes.follow_ups import record
from heat_fixes.text import printable, sanitize

_EXIT_NOTHING_FOUND = 0
_EXIT_FOUND = 1
_EXIT_ERROR = 2

# The errors of a database that cannot be read. An ImportError means that the
# database's driver is not installed.
_DATABASE_ERRORS = (
    db_errors.DBError,
    sql.exc.SQLAlchemyError,
    ImportError,
    OSError,
)

# The fields that the tables show. The JSON has more.
_STACK_COLUMNS = 'id', 'name', 'status', 'age_minutes', 'resource', 'reason'
_LEFTOVER_COLUMNS = (
    'id',
    'type',
    'physical_id',
    'stack_name',
    'cause',
    'state',
    'command',
    'why',
)


class _Failure(Exception):
    """A report cannot be made. The message says why."""


def run(args: argparse.Namespace, config_arguments: Sequence[str]) -> int:
    """Print the report that ``args`` asks for, and return the exit status.

    ``config_arguments`` are the ``--config-file`` and ``--config-dir``
    arguments for oslo.config.
    """
    logging.disable(logging.CRITICAL)
    logging.captureWarnings(True)  # cron would mail the libraries' warnings
    compat.database('api')  # This import registers the [database] options.
    try:
        _connect(config_arguments)
        return _REPORTS[args.command](args)
    except (_Failure, leftovers.NotOpen) as error:
        return _fail(str(error))
    except (cfg.Error, UnicodeError) as error:
        return _fail(f'cannot read the configuration: {error}')
    except oslo_messaging.MessagingException as error:
        return _fail(f"cannot use Heat's message bus: {_redacted(error)}")
    except _DATABASE_ERRORS as error:
        return _fail(f"cannot read Heat's database: {_redacted(error)}")


def _stacks(args: argparse.Namespace) -> int:
    rows = stacks.listed(args.stuck_after, args.older_than, args.project)
    _print_rows(rows, _STACK_COLUMNS, args.json)
    return _EXIT_FOUND if rows else _EXIT_NOTHING_FOUND


def _leftovers(args: argparse.Namespace) -> int:
    if args.dismiss is not None:
        rows = leftovers.dismiss(args.dismiss, args.project)
    else:
        rows = leftovers.listed(args.project, args.all)
    _print_rows(rows, _LEFTOVER_COLUMNS, args.json)
    is_any_open = any(row['state'] != record.CLOSED for row in rows)
    return _EXIT_FOUND if is_any_open else _EXIT_NOTHING_FOUND


def _status(args: argparse.Namespace) -> int:
    fleet = engines.ask_all()
    rows = status.as_json(fleet) if args.json else status.as_table(fleet)
    _print_rows(rows, status.COLUMNS, args.json)
    if not any(engine.state == engines.UP for engine in fleet):
        raise _Failure(
            'no engine has answered. Check that heat-engine and the message '
            "bus are running, and that this is heat-engine's configuration"
        )
    problems = status.problems(fleet)
    for sentence in *problems, *status.warnings(fleet):
        print(f'heat-fixes: {printable(sentence)}', file=sys.stderr)
    return _EXIT_FOUND if problems else _EXIT_NOTHING_FOUND


def _metrics(args: argparse.Namespace) -> int:
    # A distribution may package oslo.messaging without this library, and the
    # other reports must work there.
    try:
        from heat_fixes.commands import metrics
    except ImportError as error:
        raise _Failure(f'{error}. Install it beside Heat') from None
    snapshot = metrics.Snapshot(args.stuck_after)
    if args.output is None:
        print(snapshot.as_text(), end='')
        return _EXIT_NOTHING_FOUND
    try:
        snapshot.write(args.output)
    except OSError as error:
        raise _Failure(
            f'cannot write {args.output}: {error.strerror}'
        ) from None
    return _EXIT_NOTHING_FOUND


_REPORTS = {
    'stacks': _stacks,
    'leftovers': _leftovers,
    'status': _status,
    'metrics': _metrics,
}


def _connect(config_arguments: Sequence[str]) -> None:
    """Read heat-engine's configuration, and check the database's URL.

    The first query opens the connection.
    """
    cfg.CONF(list(config_arguments), project='heat', prog='heat-engine')
    connection = cfg.CONF.database.connection
    if not connection:
        raise cfg.RequiredOptError('connection', cfg.OptGroup('database'))
    try:
        url = sql.engine.make_url(connection)
    except (ValueError, sql.exc.ArgumentError):
        # The text of these errors would show the password.
        raise cfg.Error('[database] connection is not a URL') from None
    # SQLite would create an empty database in place of a missing one.
    if url.drivername == 'sqlite' and not os.path.exists(url.database or ''):
        raise FileNotFoundError(f'there is no database {url.database}')
    # Fail at once if the database is down, where an engine would retry.
    cfg.CONF.set_override('max_retries', 0, 'database')


def _print_rows(
    rows: Sequence[dict[str, Any]], columns: Sequence[str], as_json: bool
) -> None:
    """Print rows as JSON or as a table. An empty table prints nothing."""
    if as_json:
        print(json.dumps(rows, indent=2))
    elif rows:
        print(table.render(rows, columns))


def _redacted(error: Exception) -> str:
    """Return an error's first line, without the password of any URL in it."""
    first_line = str(error).partition('\n')[0]
    return sanitize(re.sub(r'://\S*@', '://', first_line))


def _fail(message: str) -> int:
    """Print an error message, and return the exit status for an error."""
    print(f'heat-fixes: {printable(message)}', file=sys.stderr)
    return _EXIT_ERROR
