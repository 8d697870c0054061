"""Runs the plugin's own SQL, and has a decorator for database outages.

``rows`` and ``write`` try once. Only a function that is decorated with
``retried`` is run again.

Stock Heat survives a short outage of its database while it waits for a
service: it makes no database call during the wait, and it retries a few of its
writes. The plugin does use the database at such times. Without ``retried``,
one failed call would end an operation that stock Heat finishes.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar, cast

from oslo_config import cfg
from oslo_db import api

from heat_fixes import compat

if TYPE_CHECKING:  # the SQLAlchemy of older Heat releases lacks this name
    from sqlalchemy import Executable

_Function = TypeVar('_Function', bound=Callable[..., Any])


def rows(query: Executable) -> list[Any]:
    """Run a query in a transaction of its own, and return all its rows.

    Each row is a named tuple of SQLAlchemy's, with the query's columns.
    """
    with compat.database('api').get_engine().begin() as connection:
        return list(connection.execute(query))


def write(statement: Executable) -> bool:
    """Run and commit a statement, and return whether it affected any row."""
    with compat.database('api').get_engine().begin() as connection:
        return connection.execute(statement).rowcount > 0


def retried(function: _Function) -> _Function:
    """Wrap a function to run again after a deadlock or a lost connection.

    The limits are those that Heat uses for its own writes: ``db_max_retries``
    and the related options in ``[database]``. They are read at each call,
    since a decorator may run before the configuration has been loaded.
    """

    @functools.wraps(function)
    def with_retries(*args: object, **kwargs: object) -> object:
        options = cfg.CONF.database
        retry = api.wrap_db_retry(
            max_retries=options.db_max_retries,
            retry_interval=options.db_retry_interval,
            inc_retry_interval=options.db_inc_retry_interval,
            max_retry_interval=options.db_max_retry_interval,
            retry_on_deadlock=True,
            retry_on_disconnect=True,
        )
        return retry(function)(*args, **kwargs)

    return cast(_Function, with_retries)
