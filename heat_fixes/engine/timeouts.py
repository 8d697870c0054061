"""Guard: a timeout's reason says what was being waited for.

Heat 18 to 27 say only "Timed out", and a parent times out before its child.
"""

from __future__ import annotations

import re
from typing import Any

from heat.engine import stack as stacks

from heat_fixes.engine.support import records, seam


def seams() -> list[seam.Seam]:
    return [seam.Seam(stacks.Stack, 'state_set', _state_set)]


def _state_set(
    original: Any, stack: Any, action: str, status: str, reason: str
) -> Any:
    if status == stack.FAILED and re.fullmatch(r'(\w+ )?[Tt]imed out', reason):
        began = stack.updated_time or stack.created_time
        if wait := records.last_wait(stack.root_stack_id(), stack.id, began):
            reason += f' while waiting{wait.removeprefix("Waiting")}'
    return original(stack, action, status, reason)
