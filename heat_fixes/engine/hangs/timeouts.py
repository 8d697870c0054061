"""Guard: a timeout's reason says what was being waited for.

Heat 18 to 27 say only "Timed out", and a parent times out before its child.
"""

import re
from typing import Any

from heat.engine import stack as stacks

from heat_fixes.engine import db, patch


@patch.around(stacks.Stack, 'state_set')
def _state_set(
    proceed: patch.Proceed, stack: Any, action: str, status: str, reason: str
) -> Any:
    if status == stack.FAILED and re.fullmatch(r'(\w+ )?[Tt]imed out', reason):
        began = stack.updated_time or stack.created_time
        if wait := db.last_wait(stack.root_stack_id(), stack.id, began):
            reason += f' while waiting{wait.removeprefix("Waiting")}'
    return proceed.func(stack, action, status, reason)
