"""Logs and counts the rescues of this process.

A *rescue* is a fault that the plugin has overcome, such as a lost reply. Each
gets one line in the log, at the level INFO. The ``status`` guard reports the
counts, which begin at zero with each process.

Operators search the log for the causes and have alerts on them, so the value
of a cause may not change.
"""

from __future__ import annotations

import collections
import threading

from oslo_log import log as logging

from heat_fixes import action_context
from heat_fixes.action_context import Operation
from heat_fixes.text import sanitize

LOG = logging.getLogger(__name__)

# A change was completed although the reply to its request had been lost.
LOST_REPLY = 'lost_reply'
# A request was answered after its service had been down.
OUTAGE = 'outage'
# A request was answered at a later try, although its service was not down.
RETRY = 'retry'
# An operation went on with the stack's trust in place of the caller's token.
TOKEN_RENEWED = 'token_renewed'
# A detach was waited for, and no second request was sent.
SECOND_DETACH_AVOIDED = 'second_detach_avoided'
# An operation went on after its engine had stopped or a message was lost.
RESUME = 'resume'
# A follow-up has closed a leftover.
FOLLOW_UP = 'follow_up'

CAUSES = (
    LOST_REPLY,
    OUTAGE,
    RETRY,
    TOKEN_RENEWED,
    SECOND_DETACH_AVOIDED,
    RESUME,
    FOLLOW_UP,
)


_counts: collections.Counter[str] = collections.Counter()
_lock = threading.Lock()


def record(
    cause: str, details: str, operation: Operation | None = None
) -> None:
    """Log and count a rescue, without a call to the database or a service.

    By default the rescue belongs to the operation that the thread works for.
    """
    resource = action_context.current().resource
    if operation is None and resource is not None:
        stack_id = resource.root_stack_id or resource.stack.id
        operation = Operation(stack_id, resource.context.request_id)
        details = f'resource {resource.name}: {details}'
    stack_id, request_id = operation or action_context.operation()
    with _lock:
        _counts[cause] += 1
    LOG.info(
        'heat_fixes rescue: cause=%s stack=%s request_id=%s (%s)',
        cause,
        stack_id or '-',
        request_id or '-',
        sanitize(details, limit=500),
    )


def counts() -> dict[str, int]:
    """Return how many rescues of each cause this process has made."""
    with _lock:
        return {cause: _counts[cause] for cause in CAUSES}
