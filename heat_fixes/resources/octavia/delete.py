"""The delete of a load balancer, or of an object under one."""

from __future__ import annotations

from typing import Any

from heat.common import exception

from heat_fixes import action_context, features
from heat_fixes.clients import cloud
from heat_fixes.clients.answers import Answer, Outcome
from heat_fixes.kinds import octavia
from heat_fixes.resources import left_to_parent, ownership, reconciler
from heat_fixes.resources.octavia import refusals


class Delete(reconciler.Reconciler):
    """The first DELETE is sent without a look, since a second is harmless.

    Under a parent in ERROR only the parent can be deleted, with all that it
    has. If this operation is to delete that parent, a child is left to it. In
    its own turn the parent goes whole, if all that it has was left to it.
    """

    def __init__(self, resource: Any) -> None:
        super().__init__()
        self.task = f'delete {resource.resource_id}'
        self._resource = resource

    def step(self) -> str | None:
        """As Heat does, each poll sends first and then looks."""
        if not self.history.accepted:
            self.note(self._ask())
        shown = self._resource._show_resource()
        status = shown['provisioning_status']
        if status == 'DELETED':
            return None
        if self.history.accepted:
            if status == 'ERROR':
                # Heat retries a create whose clean-up fails with this.
                raise exception.ResourceInError(
                    resource_status=status,
                    status_reason=f'Octavia failed to {self.task}',
                )
            return f'Octavia shows it as {status}'
        link = self._resource._first_parent(shown)
        parents = refusals.read_parents(self._resource.client_plugin(), link)
        if not parents:
            return f'Octavia shows it as {status}'
        if (broken := refusals.parent_in_error(parents)) and self._leave(
            broken
        ):
            return None
        return refusals.await_refusal(self.task, parents, self.history)

    def _leave(self, parent: refusals.Parent) -> bool:
        resource = self._resource
        if not (
            features.is_enabled(features.DELETE_CLEANUP)
            and ownership.will_be_deleted(resource, parent.id)
        ):
            return False
        kind = resource.creates[0]
        if '{}' in kind.path:
            kind = kind.under(resource._first_parent(None)[1])
        left_to_parent.leave(resource, kind, parent.id)
        action_context.current().report(
            f'{parent.name.capitalize()} {parent.id} is in ERROR. Its delete '
            f'will remove {resource.resource_id}.'
        )
        return True

    def if_stuck(self, reason: str) -> str:
        return refusals.IF_STUCK

    def _send(self) -> None:
        resource, left = self._resource, set()
        kind, own_id = resource.creates[0], resource.resource_id
        if resource.is_parent:
            left = left_to_parent.children(resource, own_id)
        if left:
            with action_context.assuming_nothing():
                below = octavia.descendants(cloud.of(resource), kind, own_id)
                kept = tuple(each for each in below if each.id not in left)
            if kept:
                name = kind.key.replace('loadbalancer', 'load_balancer')
                broken = refusals.Parent(name, own_id, 'ERROR')
                raise refusals.error_for_parent(self.task, broken, *kept)
        if left and kind is octavia.BALANCER:
            resource.client().load_balancer_delete(own_id, cascade=True)
        else:  # Octavia deletes the others with their children anyway
            resource._resource_delete()

    def _ask(self) -> Answer:
        try:
            self._send()
        except Exception as error:
            if not self._resource.client_plugin().is_conflict(error):
                raise
            return refusals.conflict(error)
        self._resource._delete_called = True  # Heat's own record of it
        return Answer(Outcome.ACCEPTED)
