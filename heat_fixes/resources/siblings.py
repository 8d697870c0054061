"""Retries a refused action while another resource may yet end the refusal.

This makes up for a dependency that the template has left out. A *sibling* is
any other resource under the same top-level stack.
"""

from __future__ import annotations

from heat_fixes import action_context, features, waits
from heat_fixes.resources import ownership
from heat_fixes.resources.base import PluginResource, Retry

# The pause between the tries of a refused action.
_PAUSE_SECONDS = 4


class AwaitsSiblings(PluginResource):
    """Tries a refused action again while the rest of the stack is at work."""

    def awaited_change(self, error: Exception) -> str | None:
        """Describe what another resource may do to end a refusal, if any."""
        raise NotImplementedError

    def before_action(self, action: str) -> None:
        """Start to measure for how long the rest of the stack is idle."""
        self._idleness = ownership.Idleness(self)
        super().before_action(action)

    def on_error(self, action: str, error: Exception) -> Retry:
        """Pause and try again, if another resource may end the refusal."""
        awaited = self.awaited_change(error)
        if not awaited or self._idleness.has_lasted():
            return (yield from super().on_error(action, error))
        action_context.current().report_wait(awaited)
        yield from waits.pause(_PAUSE_SECONDS)
        return True


class AwaitsRouter(AwaitsSiblings):
    """Associates a floating IP only once its subnet has been given a router.

    Heat 18 to 27 infer this order only within one simple template.
    """

    def awaited_change(self, error: Exception) -> str | None:
        """Recognise Neutron's refusal of a port that no router reaches."""
        if (
            features.is_enabled(features.UPDATES)
            and self.action == self.CREATE
            and 'is not reachable from subnet' in str(error)
        ):
            return 'for its subnet to be joined to a router'
        return None
