"""Deletes a load balancer, or an object under one."""

from __future__ import annotations

from typing import TYPE_CHECKING

from heat.common import exception

from heat_fixes import action_context, features
from heat_fixes.clients import cloud
from heat_fixes.clients.answers import Answer, Outcome
from heat_fixes.kinds import octavia
from heat_fixes.resources import left_to_parent, ownership, reconciler
from heat_fixes.resources.octavia import refusals

if TYPE_CHECKING:
    from heat_fixes.resources.octavia.types import OctaviaMixin


class Delete(reconciler.Reconciler):
    """Deletes the object of one Octavia resource.

    Under a parent in ERROR, Octavia deletes nothing but the parent itself,
    together with all its descendants. If this operation is to delete that
    parent, a child is therefore left to the parent's delete. When Heat reaches
    the parent, it is deleted whole, provided that every descendant was left to
    it.
    """

    def __init__(self, resource: OctaviaMixin) -> None:
        super().__init__()
        self.task = f'delete {resource.resource_id}'
        self._resource = resource

    def step(self) -> str | None:
        """Send the DELETE until it is accepted, and then read the object.

        As in Heat, the request comes before the read, because a second DELETE
        is harmless. A 404 is raised to the caller, which takes it as success.
        """
        if not self.history.accepted:
            self.note(self._try_delete())
        found = self._resource._show_resource()
        status = found['provisioning_status']
        if status == 'DELETED':
            return None
        if self.history.accepted:
            if status == 'ERROR':
                # Heat retries a create whose clean-up fails with this class.
                raise exception.ResourceInError(
                    resource_status=status,
                    status_reason=f'Octavia failed to {self.task}',
                )
            return f'Octavia shows it as {status}'
        link = self._resource.parent_link(found)
        parents = refusals.read_parents(self._resource.client_plugin(), link)
        if not parents:
            return f'Octavia shows it as {status}'
        broken = refusals.parent_in_error(parents)
        if broken and self._leave_to(broken):
            return None
        return refusals.await_refusal(self.task, parents, self.history)

    def if_stuck(self, reason: str) -> str:
        """Return the user's next step, which is the same for every wait."""
        return refusals.IF_STUCK

    def _leave_to(self, parent: refusals.Parent) -> bool:
        """Leave the object to a parent that this operation is to delete.

        Return whether the object was left.
        """
        resource = self._resource
        if not (
            features.is_enabled(features.DELETE_CLEANUP)
            and ownership.will_be_deleted(resource, parent.id)
        ):
            return False
        kind = resource.creates[0]
        if '{}' in kind.path:
            # A member or a rule takes its parent from its properties.
            link = resource.parent_link({})
            assert link
            kind = kind.under(link.id)
        left_to_parent.leave(resource, kind, parent.id)
        action_context.current().report(
            f'{parent.name.capitalize()} {parent.id} is in ERROR. Its delete '
            f'will remove {resource.resource_id}.'
        )
        return True

    def _try_delete(self) -> Answer:
        """Send the DELETE, and return its answer. Only a 409 is not raised."""
        try:
            self._send()
        except Exception as error:
            if not self._resource.client_plugin().is_conflict(error):
                raise
            return refusals.conflict(error)
        # Heat's Octavia types use this flag to remember that the DELETE was
        # accepted.
        self._resource._delete_called = True
        return Answer(Outcome.ACCEPTED)

    def _send(self) -> None:
        """Send the DELETE, with a cascade if children were left to it."""
        resource = self._resource
        object_id = resource.resource_id
        left_ids: set[str] = set()
        if resource.is_parent:
            left_ids = left_to_parent.children(resource, object_id)
        if left_ids:
            self._check_descendants(left_ids)
        if left_ids and resource.creates[0] is octavia.BALANCER:
            resource.client().load_balancer_delete(object_id, cascade=True)
        else:  # a pool or an L7 policy always takes its children with it
            resource._resource_delete()

    def _check_descendants(self, left_ids: set[str]) -> None:
        """Raise Blocked if the object has a descendant not left to it."""
        resource = self._resource
        kind, object_id = resource.creates[0], resource.resource_id
        with action_context.assuming_nothing():
            below = octavia.descendants(cloud.of(resource), kind, object_id)
            kept = [child for child in below if child.id not in left_ids]
        if kept:
            client_name = kind.key.replace('loadbalancer', 'load_balancer')
            broken = refusals.Parent(client_name, object_id, 'ERROR')
            raise refusals.error_for_parent(self.task, broken, *kept)
