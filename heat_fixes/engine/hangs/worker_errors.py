"""Guard: an exception that escapes the worker fails the stack.

Heat 18 to 27 load the stack and the resource outside the handler that would
do so. An error there is logged, and the stack stays IN_PROGRESS. That
handler was the fix for https://bugs.launchpad.net/bugs/1703043.
"""

from typing import Any

from heat.engine import worker
from oslo_log import log as logging

from heat_fixes.engine import cleanup_races, db, failure, patch
from heat_fixes.text import sanitize

LOG = logging.getLogger(__name__)


def patches() -> list[patch.Installable]:
    """Check for what the guard calls, and return its other patches."""
    failure.require()
    return patch.declared_in(cleanup_races)


@patch.around(worker.WorkerService, 'check_resource')
def _check_resource(
    proceed: patch.Proceed,
    service: Any,
    cnxt: Any,
    resource_id: Any,
    current_traversal: str,
) -> Any:
    try:
        return proceed()
    except Exception as error:
        # Heat wraps its own exceptions for the message bus.
        cause = getattr(error, 'exc_info', (None, error))[1]
        try:
            for stack_id, name in db.owner_of(resource_id):
                reason = (
                    f'The engine could not process resource {name}: '
                    f'{type(cause).__name__}: {sanitize(cause)}'
                )
                failure.fail(
                    service, stack_id, current_traversal, reason, cnxt
                )
        except Exception:
            LOG.exception('Could not fail the stack; the watchdog will')
        raise
