"""Guard: fails the stack when an exception escapes from Heat's worker.

Heat has an exception handler that fails the stack, which was the fix for
https://bugs.launchpad.net/bugs/1703043. Heat 18 to 27 load the stack and the
resource outside that handler. An error in loading them is only logged, and the
stack stays IN_PROGRESS.
"""

from __future__ import annotations

from heat.common.context import RequestContext
from heat.engine.worker import WorkerService
from oslo_log import log as logging

from heat_fixes.engine import cleanup_races, db, failure, patch
from heat_fixes.text import sanitize

LOG = logging.getLogger(__name__)


def patches() -> list[patch.Installable]:
    """Check what the guard calls, and return the patches for cleanup races."""
    failure.require()
    return patch.declared_in(cleanup_races)


@patch.around(WorkerService, 'check_resource')
def _fail_stack_on_error(
    proceed: patch.Proceed,
    worker: WorkerService,
    cnxt: RequestContext,
    resource_id: int | str,
    current_traversal: str,
) -> object:
    """Fail the resource's stack if its message raises, and raise again."""
    try:
        return proceed()
    except Exception as error:
        cause = _unwrapped(error)
        try:
            for stack_id, name in db.owner_of(resource_id):
                reason = (
                    f'The engine could not process resource {name}: '
                    f'{type(cause).__name__}: {sanitize(cause)}'
                )
                failure.fail(
                    worker, stack_id, current_traversal, reason, context=cnxt
                )
        except Exception:
            LOG.exception('Could not fail the stack; the watchdog will')
        raise


def _unwrapped(error: Exception) -> BaseException:
    """Return Heat's own exception, if it is wrapped for the message bus."""
    if hasattr(error, 'exc_info'):  # as oslo.messaging's ExpectedException has
        return error.exc_info[1]
    return error
