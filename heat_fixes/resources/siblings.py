"""Waiting for another resource of the stack that no dependency names."""

from __future__ import annotations

from collections.abc import Generator
from typing import Any

from heat_fixes import waits
from heat_fixes.action_context import ActionContext
from heat_fixes.resources import ownership
from heat_fixes.resources.base import PluginResource

_PAUSE_SECONDS = 4
# Between two resources, the stack's work is only a message.
_IDLE_SECONDS = 10


class AwaitsSiblings(PluginResource):
    """Tries a refused action again while the rest of the stack is at work."""

    def _awaited(self, error: Exception) -> str | None:
        """What would end a refusal, if another resource may bring it about."""
        raise NotImplementedError

    def action_handler_task(
        self, *args: Any, **kwargs: Any
    ) -> Generator[Any, None, None]:
        scope, idleness = ActionContext(self), ownership.Idleness(self)
        while True:
            try:
                yield from super().action_handler_task(*args, **kwargs)
                break
            except Exception as error:
                awaited = self._awaited(error)
                if not awaited or idleness.seconds() >= _IDLE_SECONDS:
                    raise
            scope.report_wait(awaited)
            yield from waits.pause(_PAUSE_SECONDS)


class AwaitsRouter(AwaitsSiblings):
    """Heat 18 to 27 infer this order only within one simple template."""

    def _awaited(self, error: Exception) -> str | None:
        unreachable = (
            self.action == self.CREATE
            and 'is not reachable from subnet' in str(error)
        )
        return (
            'for its subnet to be joined to a router' if unreachable else None
        )
