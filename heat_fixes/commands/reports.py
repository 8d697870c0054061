"""``heat-fixes stacks`` and ``leftovers``, which use only the database."""

import argparse
import collections
import datetime
import json
import logging
import os
import re
import sys
from collections.abc import Sequence
from typing import Any

import prettytable
import sqlalchemy as sql
from oslo_config import cfg
from oslo_db import exception as db_errors
from oslo_utils import timeutils

from heat_fixes import compat, database
from heat_fixes.commands import leftovers
from heat_fixes.follow_ups import record
from heat_fixes.liveness import judge
from heat_fixes.text import printable, sanitize

_FOUND, _UNKNOWN = 1, 2  # exit statuses

_models = compat.database('models')
_Stack, _Resource = _models.Stack, _models.Resource
_Row = dict[str, Any]


def stacks(args: argparse.Namespace) -> list[_Row]:
    now = timeutils.utcnow()

    def before(minutes: float) -> Any:
        began = sql.func.coalesce(_Stack.updated_at, _Stack.created_at)
        return began <= now - datetime.timedelta(minutes=minutes)

    slow = (_Stack.status == 'IN_PROGRESS') & before(args.stuck_after)
    wanted = [
        _Stack.owner_id.is_(None),
        _Stack.deleted_at.is_(None),
        (_Stack.status == 'FAILED') | slow,
        *[before(args.older_than)] * bool(args.older_than),
        *[_Stack.tenant == args.project] * bool(args.project),
    ]
    lock = _models.StackLock
    roots = database.rows(
        sql.select(
            *(_Stack.id, _Stack.name, _Stack.tenant, _Stack.action),
            *(_Stack.status, _Stack.status_reason, lock.engine_id),
            sql.func.coalesce(_Stack.updated_at, _Stack.created_at).label(
                'at'
            ),
        )
        .outerjoin(lock, lock.stack_id == _Stack.id)
        .where(*wanted)
        .order_by('at')
    )
    unfinished = collections.defaultdict(list)
    for row in database.rows(
        sql.select(
            *(_Resource.root_stack_id, _Resource.stack_id, _Resource.name),
            *(_Resource.status, _Resource.status_reason, _Resource.engine_id),
            _Resource.physical_resource_id.label('physical_resource_id'),
        )
        .join(_Stack, _Stack.id == _Resource.root_stack_id)
        .where(_Resource.status != 'COMPLETE', *wanted)
        .order_by(_Resource.id.desc())
    ):
        unfinished[row.root_stack_id].append(row)
    live = judge.with_recent_heartbeat(now)
    found = []
    for root in roots:
        rows = unfinished[root.id]
        chain = _to_the_fault(root, rows)
        fault = chain[-1] if chain else None
        failed = fault and fault.status == 'FAILED' and not _is_aborted(fault)
        engines = {root.engine_id, *(each.engine_id for each in rows)}
        found.append(
            {
                'id': root.id,
                'name': root.name,
                'project': root.tenant,
                'status': f'{root.action}_{root.status}',
                'age_minutes': int((now - root.at).total_seconds() // 60),
                'resource': '/'.join(each.name for each in chain),
                'physical_id': fault and fault.physical_resource_id or '',
                'reason': (fault if failed and fault else root).status_reason,
                'live_engine': bool(engines & live),
            }
        )
    return found


def _is_aborted(row: Any) -> bool:
    return bool(re.match(r'\w+ aborted', row.status_reason or ''))


def _to_the_fault(root: Any, rows: list[Any]) -> list[Any]:
    """From a top-level resource down through its nested stacks."""
    chain, home = [], root.id
    while inside := [each for each in rows if each.stack_id == home]:
        chain.append(
            min(
                inside, key=lambda r: (r.status != root.status, _is_aborted(r))
            )
        )
        home = chain[-1].physical_resource_id
        rows = [each for each in rows if each not in inside]
    return chain


def _connect(arguments: Sequence[str]) -> None:
    cfg.CONF(list(arguments), project='heat', prog='heat-engine')
    url = cfg.CONF.database.connection
    if not url:
        raise cfg.RequiredOptError('connection', cfg.OptGroup('database'))
    try:
        parts = sql.engine.make_url(url)
    except (ValueError, sql.exc.ArgumentError):  # which show the password
        raise cfg.Error('[database] connection is not a URL') from None
    # SQLite would make an empty one.
    if parts.drivername == 'sqlite' and not os.path.exists(
        parts.database or ''
    ):
        raise FileNotFoundError(f'there is no database {parts.database}')
    cfg.CONF.set_override('max_retries', 0, 'database')


def run(args: argparse.Namespace, arguments: Sequence[str]) -> int:
    logging.disable(logging.CRITICAL)
    compat.database('api')  # which registers [database]
    try:
        _connect(arguments)
        if args.command == 'stacks':
            rows = stacks(args)
        elif args.dismiss is not None:
            rows = leftovers.dismiss(args.dismiss, args.project)
        else:
            rows = leftovers.listed(args.project, args.all)
    except leftovers.NotOpen as error:
        return _fail(str(error))
    except (cfg.Error, UnicodeError) as error:
        return _fail(f'cannot read the configuration: {error}')
    except (
        db_errors.DBError,
        sql.exc.SQLAlchemyError,
        ImportError,
        OSError,
    ) as error:
        said = str(error).partition('\n')[0]
        said = re.sub(r'://\S*@', '://', said)  # a URL holds the password
        return _fail(f"cannot read Heat's database: {sanitize(said)}")
    if args.json:
        print(json.dumps(rows, indent=2))
    elif rows:
        table = prettytable.PrettyTable(list(rows[0]), align='l')
        for row in rows:
            table.add_row([printable(value) for value in row.values()])
        print(table)
    is_any_open = any(row.get('state') != record.CLOSED for row in rows)
    return _FOUND if is_any_open else 0


def _fail(message: str) -> int:
    print(f'heat-fixes: {printable(message)}', file=sys.stderr)
    return _UNKNOWN
