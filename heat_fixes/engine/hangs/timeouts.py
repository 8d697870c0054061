"""Guard: adds what a stack was waiting for to the reason for its timeout.

Heat 18 to 27 say only "Timed out". A parent stack times out before its nested
stack does, so the guard looks for the wait in the nested stacks too.
"""

from __future__ import annotations

import re

from heat.engine.stack import Stack

from heat_fixes.engine import db, patch

# Heat's reasons for a timeout, such as "Timed out" and "Create timed out".
_TIMED_OUT = r'(\w+ )?[Tt]imed out'


@patch.around(Stack, 'state_set')
def _explain_timeout(
    proceed: patch.Proceed, stack: Stack, action: str, status: str, reason: str
) -> object:
    """Append the operation's last "Waiting:" event to a timeout's reason."""
    if status == stack.FAILED and re.fullmatch(_TIMED_OUT, reason):
        began = stack.updated_time or stack.created_time
        if event := db.last_wait(stack.root_stack_id(), stack.id, began):
            reason += f' while waiting{event.removeprefix("Waiting")}'
    return proceed.func(stack, action, status, reason)
