"""Names the object that has what a create needs, such as a port's address.

If a template renames a resource, Heat makes the new object before it deletes
the old one. Where both cannot exist, Heat 18 to 27 try for over a minute or
fail at once, and report only Neutron's refusal.
"""

from __future__ import annotations

import contextlib

from heat.objects.resource import Resource as ResourceRow
from neutronclient.common import exceptions as neutron_errors

from heat_fixes import action_context, errors, features, waits
from heat_fixes.kinds.blockers import quoted
from heat_fixes.resources import ownership
from heat_fixes.resources.base import Retry
from heat_fixes.resources.recovery import journaled
from heat_fixes.text import sanitize

# The pause between the tries of a refused create.
_PAUSE_SECONDS = 4
# For how long the rest of the stack must be idle before the holder's delete is
# taken to be waiting for this create.
_IDLE_SECONDS = 20
_REFUSALS = neutron_errors.BadRequest, neutron_errors.Conflict


class NamesHolder(journaled.JournaledResource):
    """Waits for the stack's own holder while it may go, and then names it."""

    def find_holders(self, refusal: str) -> list[str]:
        """Return the IDs of the objects that cause a refusal of the create."""
        raise NotImplementedError

    def before_action(self, action: str) -> None:
        """Start to measure for how long the rest of the stack is idle."""
        self._holder_idleness = ownership.Idleness(self, _IDLE_SECONDS)
        super().before_action(action)

    def on_error(self, action: str, error: Exception) -> Retry:
        """Try again while the holder may go, and otherwise name the holder."""
        holder_ids = self._holder_ids(action, error)
        if not holder_ids:
            return (yield from super().on_error(action, error))
        kind = self.creates[0].name
        rows = ownership.holders(self, *holder_ids)
        if not rows:  # Heat's own tries go on, since it may be freed meanwhile
            holder = f'{kind} {sanitize(holder_ids[0])}'
            raise type(error)(
                f'It conflicts with {holder}. Neutron said '
                f'{quoted(error, said=holder)}'
            ) from error
        holder = _describe(kind, rows[0])
        if self._holder_idleness.has_lasted():
            raise errors.Blocked(
                f'It conflicts with {holder}. Remove that in one update and '
                'add this in the next, or keep the old name. Neutron said '
                f'{quoted(error, said=holder)}'
            ) from error
        action_context.current().report_wait(f'for the delete of {holder}')
        yield from waits.pause(_PAUSE_SECONDS)
        return True

    def _holder_ids(self, action: str, error: Exception) -> list[str]:
        """Return the holders, if an error refuses the object itself."""
        if not (
            features.is_enabled(features.UPDATES)
            and action == self.CREATE
            and self.resource_id is None
            and isinstance(error, _REFUSALS)
        ):
            return []
        with contextlib.suppress(Exception), action_context.without_retries():
            return self.find_holders(str(error))
        return []


def _describe(kind: str, row: ResourceRow) -> str:
    """Return the words that name one of the stack's own objects."""
    object_id, name = (
        sanitize(row.physical_resource_id),
        sanitize(row.name, 40),
    )
    return f'{kind} {object_id} of resource {name}'
