"""The type ``OS::Octavia::LoadBalancer``, and the types that go under it.

``refusals.py`` lists the faults in how Heat's own classes handle a 409.
"""

from __future__ import annotations

import contextlib
import uuid
from collections.abc import Iterator
from typing import Any

from heat.engine import function
from heat.engine.resources.openstack.octavia import (
    health_monitor,
    l7policy,
    l7rule,
    listener,
    loadbalancer,
    pool,
    pool_member,
)
from oslo_utils import uuidutils

from heat_fixes import action_context, clock, errors, features, resource_data
from heat_fixes.clients.answers import History
from heat_fixes.kinds import octavia as kinds
from heat_fixes.kinds.kind import ApiObject
from heat_fixes.resources import blockers, left_to_parent
from heat_fixes.resources.octavia import delete, refusals
from heat_fixes.resources.overrides import overrides
from heat_fixes.resources.recovery import journaled

# The seconds between reads of the parents, while a create or an update is
# being refused. Most refusals end before the first read.
_READ_PARENTS_SECONDS = 10
# The parent's ID in the DELETE of a child that no parent lists.
_NO_PARENT = str(uuid.UUID(int=0))


class OctaviaMixin(journaled.JournaledResource):
    """Deletes the object of an Octavia type with the plugin's reconciler."""

    # The delete in progress, or None if Heat's own check is to run it.
    _deletion: delete.Delete | None = None

    def handle_delete(self) -> None:
        """Choose between the plugin's delete and Heat's. Nothing is sent."""
        super().handle_delete()
        self._deletion = None
        # Only the plugin's delete can remove children that were left to it.
        if features.is_enabled(features.BLOCKERS) or (
            self.is_parent and left_to_parent.children(self, self.resource_id)
        ):
            self._deletion = delete.Delete(self)

    def check_delete_complete(self, data: None) -> bool:
        """Poll the delete, and return whether the object has gone.

        Heat's own method handles a 409 inline, so no part of it can be reused.
        """
        if self._deletion is None:
            return super().check_delete_complete(data)
        if self.resource_id is not None:
            with self.client_plugin().ignore_not_found:
                return self._deletion.poll()
        return True

    def parent_link(self, found: ApiObject) -> refusals.Link | None:
        """Return the object's parent, given the object as Octavia shows it."""
        return refusals.parent_of(found)


class _UnderBalancer(OctaviaMixin):
    """A type whose create or update Octavia refuses while a parent is busy."""

    _refusals = History()  # the creates or updates that got a 409
    _read_parents_at: float | None = None

    @overrides(features.BLOCKERS)
    def _resource_create(self, properties: dict[str, Any]) -> ApiObject:
        """Send the create, and raise Blocked for a 409 that will not end."""
        with self._judging_refusals():
            return super()._resource_create(properties)

    @overrides(features.BLOCKERS)
    def _resource_update(self, prop_diff: dict[str, Any]) -> None:
        """Send the update, and raise Blocked for a 409 that will not end."""
        with self._judging_refusals():
            return super()._resource_update(prop_diff)

    @contextlib.contextmanager
    def _judging_refusals(self) -> Iterator[None]:
        """Judge a 409 from a block, and raise it again if it may yet end.

        Heat sends the request again for as long as the 409 is raised.
        """
        try:
            yield
        except Exception as error:
            if self.client_plugin().is_conflict(error):
                self._judge_refusal(error)
            raise

    def _judge_refusal(self, error: Exception) -> None:
        """Report the cause of a 409, or raise Blocked if it will not end."""
        now = clock.now()
        self._refusals = self._refusals.after(refusals.conflict(error), now)
        if self._read_parents_at is None:
            self._read_parents_at = now + _READ_PARENTS_SECONDS
        if now < self._read_parents_at:
            return
        self._read_parents_at = now + _READ_PARENTS_SECONDS
        parents = refusals.read_parents(
            self.client_plugin(), self._parent_in_properties()
        )
        task = f'{self.action.lower()} {self.resource_id or self.type()}'
        reason = refusals.await_refusal(task, parents, self._refusals)
        action_context.current().report_wait(
            f'to {task}, since {reason}. {refusals.IF_STUCK}'
        )

    def _parent_in_properties(self) -> refusals.Link | None:
        for key in ('loadbalancer', 'pool', 'l7policy', 'listener'):
            if key in self.properties and self.properties[key]:
                kind = key.replace('loadbalancer', 'load_balancer')
                return refusals.Link(kind, self.properties[key])
        return None


class _ChildMixin(_UnderBalancer):
    """A type whose URL holds the ID of a parent that may be given by name.

    By the time of the delete, the name may lead nowhere or to another parent.
    Heat 18 to 27 then take the 404 for success, and leak the child. This class
    stores the parent's ID in the create, or else finds the parent that lists
    the child.
    """

    parent_property: str  # the property that gives the parent
    parent_kind: str  # the parent's kind, as in a refusals.Link
    parents_key: str  # the key around Octavia's list of such parents
    children_key: str  # the field in which a parent lists its children

    @overrides(features.DELETE_CLEANUP)
    def handle_create(self) -> dict[str, Any]:
        """Store the ID of a parent that is given by name, then create."""
        if self._is_parent_named():
            parent_id = self.properties[self.parent_property]
            self.data_set(resource_data.PARENT, parent_id)
        return super().handle_create()

    @overrides(features.DELETE_CLEANUP)
    def handle_delete(self) -> None:
        """Have the delete use the real parent, if one is given by name."""
        super().handle_delete()
        if self.resource_id is None or not self._is_parent_named():
            return
        parent_id = self.data().get(resource_data.PARENT)
        if not parent_id:
            try:
                # A list does not prove that the child has gone, so the DELETE
                # is sent even if no parent lists the child.
                parent_id = self._find_parent() or _NO_PARENT
            except errors.UnreadableReply as error:
                # The DELETE goes wherever the name leads, so its 404 is no
                # proof. Only its success withdraws this assumption.
                action_context.current().assume(self.parent_kind, str(error))
                return
        # Heat keeps here the IDs into which it has translated names.
        resolved = self.properties.translation.resolved_translations
        resolved[self.parent_property] = parent_id

    def parent_link(self, found: ApiObject) -> refusals.Link:
        """Return the parent from the properties. ``found`` is not needed."""
        parent_id = self.properties[self.parent_property]
        return refusals.Link(self.parent_kind, parent_id)

    def _is_parent_named(self) -> bool:
        """Return whether the template gives the parent by name, not by ID."""
        untranslated = self.properties.data.get(self.parent_property)
        value = function.resolve(untranslated)
        return isinstance(value, str) and not uuidutils.is_uuid_like(value)

    def _find_parent(self) -> str | None:
        """Return the ID of the parent that lists this child, if there is one.

        Raise UnreadableReply if the parents cannot be listed.
        """
        with (
            action_context.assumptions_made() as assumed,
            self.client_plugin().ignore_not_found,
        ):
            list_parents = getattr(self.client(), f'{self.parent_kind}_list')
            for parent in list_parents()[self.parents_key]:
                children = {child['id'] for child in parent[self.children_key]}
                if self.resource_id in children:
                    return parent['id']
        # The session may have made up a 404, but a list cannot be gone.
        if assumptions := assumed():
            action_context.withdraw(assumptions)
            raise errors.UnreadableReply(assumptions[0].why)
        return None


class PoolMember(_ChildMixin, pool_member.PoolMember):
    """The plugin's ``OS::Octavia::PoolMember``."""

    creates = (kinds.MEMBER,)
    parent_property = parent_kind = 'pool'
    parents_key, children_key = 'pools', 'members'


class L7Rule(_ChildMixin, l7rule.L7Rule):
    """The plugin's ``OS::Octavia::L7Rule``."""

    creates = (kinds.L7_RULE,)
    parent_property = parent_kind = 'l7policy'
    parents_key, children_key = 'l7policies', 'rules'


class LoadBalancer(OctaviaMixin, loadbalancer.LoadBalancer):
    """The plugin's ``OS::Octavia::LoadBalancer``."""

    creates = (kinds.BALANCER,)
    is_parent = True

    @overrides(features.BLOCKERS)
    def _resource_delete(self) -> None:
        """Send the DELETE, and name the balancer's children after a 400."""
        try:
            super()._resource_delete()
        except Exception as error:
            if getattr(error, 'code', None) != 400:
                raise
            diagnosis = blockers.diagnose(self, kinds.BALANCER)
            raise errors.Blocked(
                diagnosis.refusal(
                    'Octavia', kinds.BALANCER.name, self.resource_id, error
                )
            ) from error

    def parent_link(self, found: ApiObject) -> refusals.Link | None:
        """Return None, since the pools that a balancer lists are children."""
        return None


class HealthMonitor(_UnderBalancer, health_monitor.HealthMonitor):
    """The plugin's ``OS::Octavia::HealthMonitor``."""

    creates = (kinds.HEALTH_MONITOR,)


class L7Policy(_UnderBalancer, l7policy.L7Policy):
    """The plugin's ``OS::Octavia::L7Policy``."""

    creates = (kinds.L7_POLICY,)
    is_parent = True


class Listener(_UnderBalancer, listener.Listener):
    """The plugin's ``OS::Octavia::Listener``."""

    creates = (kinds.LISTENER,)


class Pool(_UnderBalancer, pool.Pool):
    """The plugin's ``OS::Octavia::Pool``."""

    creates = (kinds.POOL,)
    is_parent = True


TYPES = {
    'OS::Octavia::LoadBalancer': LoadBalancer,
    'OS::Octavia::HealthMonitor': HealthMonitor,
    'OS::Octavia::L7Policy': L7Policy,
    'OS::Octavia::L7Rule': L7Rule,
    'OS::Octavia::Listener': Listener,
    'OS::Octavia::Pool': Pool,
    'OS::Octavia::PoolMember': PoolMember,
}
