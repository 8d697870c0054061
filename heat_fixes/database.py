"""The plugin's own database calls, and how they ride out an outage.

Heat repeats only a few of its writes, and makes no other call while it waits
for a service. So a call of ours that failed would end work that stock Heat
finishes.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from oslo_config import cfg
from oslo_db import api

from heat_fixes import compat

_F = TypeVar('_F', bound=Callable[..., Any])


def rows(query: Any) -> list[Any]:
    with compat.database('api').get_engine().begin() as connection:
        return list(connection.execute(query))


def write(statement: Any) -> bool:
    """Return whether any row was written."""
    with compat.database('api').get_engine().begin() as connection:
        return connection.execute(statement).rowcount > 0


def retried(function: _F) -> _F:
    """Repeat a function as Heat does its writes, by ``[database]``."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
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

    return cast(_F, call)
