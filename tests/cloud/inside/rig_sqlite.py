"""Makes SQLite behave as a server does for many threads."""

import os
import re
import sqlite3

import sqlalchemy

_READ = re.compile(r'[\s(]*(SELECT|PRAGMA)', re.IGNORECASE)
_anchors = {}


def allow_threads():
    engine = sqlalchemy.engine.Engine
    sqlalchemy.event.listen(engine, 'do_connect', _connect)
    sqlalchemy.event.listen(
        engine, 'before_cursor_execute', _lock_at_first_write, retval=True
    )


def _connect(dialect, record, args, options):
    if dialect.name != 'sqlite':
        return None
    # Octavia's no-op drivers name a file outside the service's home.
    path = os.path.basename(args[0])
    if path not in _anchors:
        # Held open, or every last close would checkpoint the whole log.
        _anchors[path] = sqlite3.connect(path, timeout=120)
        _anchors[path].executescript(
            'PRAGMA journal_mode=WAL; SELECT * FROM sqlite_master'
        )
    connection = dialect.connect(path, **{**options, 'timeout': 120})
    connection.execute('PRAGMA synchronous=OFF')
    return connection


def _lock_at_first_write(connection, cursor, sql, values, context, many):
    """Give READ COMMITTED.

    A SQLite transaction that reads and then writes fails at once if another
    wrote in between, so reads are kept outside the transaction.
    """
    if connection.dialect.name == 'sqlite':
        if sql.startswith('BEGIN'):
            return '', values
        query = getattr(getattr(context, 'compiled', None), 'statement', None)
        for_update = getattr(query, '_for_update_arg', None) is not None
        writes = for_update or not _READ.match(sql)
        if writes and not cursor.connection.in_transaction:
            cursor.execute('BEGIN IMMEDIATE')
    return sql, values
