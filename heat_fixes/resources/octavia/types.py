"""Octavia's types that belong to a load balancer."""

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
from heat_fixes.resources import blockers, left_to_parent
from heat_fixes.resources.octavia import delete, refusals
from heat_fixes.resources.overrides import overrides
from heat_fixes.resources.recovery import journaled
from heat_fixes.text import sanitize

_LOOK_SECONDS = 10
_NO_PARENT = str(uuid.UUID(int=0))


class OctaviaMixin(journaled.JournaledResource):
    _deletion: delete.Delete | None = None

    def handle_delete(self) -> None:
        super().handle_delete()
        self._deletion = None
        # Only this delete can remove the children that were left to it.
        if features.is_enabled(features.BLOCKERS) or (
            self.is_parent and left_to_parent.children(self, self.resource_id)
        ):
            self._deletion = delete.Delete(self)

    def check_delete_complete(self, data: None) -> bool:
        """Heat's own handles a 409 inline, so none of it can be reused."""
        if self._deletion is None:
            return super().check_delete_complete(data)
        if self.resource_id is not None:
            with self.client_plugin().ignore_not_found:
                return self._deletion.poll()
        return True

    def _first_parent(self, shown: Any) -> refusals.Link | None:
        return refusals.parent_of(shown)


class _UnderBalancer(OctaviaMixin):
    """A type whose create or update Octavia refuses while a parent is busy."""

    _history = History()  # of the refused creates or updates
    _look_at: float | None = None  # when to ask for the cause

    @overrides(features.BLOCKERS)
    def _resource_create(self, properties: Any) -> Any:
        with self._judging_refusals():
            return super()._resource_create(properties)

    @overrides(features.BLOCKERS)
    def _resource_update(self, prop_diff: Any) -> Any:
        with self._judging_refusals():
            return super()._resource_update(prop_diff)

    @contextlib.contextmanager
    def _judging_refusals(self) -> Iterator[None]:
        """Heat sends the request again for as long as a 409 is raised."""
        try:
            yield
        except Exception as error:
            if not self.client_plugin().is_conflict(error):
                raise
            now = clock.now()
            self._history = self._history.after(refusals.conflict(error), now)
            if self._look_at is None:  # most refusals pass before then
                self._look_at = now + _LOOK_SECONDS
            if now < self._look_at:
                raise
            self._look_at = now + _LOOK_SECONDS
            parents = refusals.read_parents(
                self.client_plugin(), self._given_parent()
            )
            task = f'{self.action.lower()} {self.resource_id or self.type()}'
            reason = refusals.await_refusal(task, parents, self._history)
            action_context.current().report_wait(
                f'to {task}, since {reason}. {refusals.IF_STUCK}'
            )
            raise

    def _given_parent(self) -> refusals.Link | None:
        for key in ('loadbalancer', 'pool', 'l7policy', 'listener'):
            if key in self.properties and self.properties[key]:
                kind = key.replace('loadbalancer', 'load_balancer')
                return kind, self.properties[key]
        return None


class _ChildMixin(_UnderBalancer):
    """A type whose URL holds the ID of a parent that may be given by name.

    By the time of the delete the name may lead nowhere, or to another parent,
    and Heat 18 to 27 take the 404 for success. So the parent is found by its
    child.
    """

    parent_property: str
    parent_kind: str
    parents_key: str
    children_key: str

    @overrides(features.DELETE_CLEANUP)
    def handle_create(self) -> Any:
        if self._is_parent_named():
            self.data_set(
                resource_data.PARENT, self.properties[self.parent_property]
            )
        return super().handle_create()

    @overrides(features.DELETE_CLEANUP)
    def handle_delete(self) -> None:
        super().handle_delete()
        if self.resource_id is None or not self._is_parent_named():
            return
        parent_id = self.data().get(resource_data.PARENT)
        if not parent_id:
            try:
                # A list proves no absence, so the DELETE is sent even so.
                parent_id = self._find_parent() or _NO_PARENT
            except errors.UnreadableReply as error:
                # The DELETE goes wherever the name leads, and so its 404 is no
                # proof. Only its success withdraws this.
                action_context.current().assume(self.parent_kind, str(error))
                return
        found = self.properties.translation.resolved_translations
        found[self.parent_property] = parent_id

    def _is_parent_named(self) -> bool:
        given = self.properties.data.get(self.parent_property)
        given = function.resolve(given)
        return isinstance(given, str) and not uuidutils.is_uuid_like(given)

    def _find_parent(self) -> str | None:
        with (
            action_context.assumptions_made() as assumed,
            self.client_plugin().ignore_not_found,
        ):
            listing = getattr(self.client(), f'{self.parent_kind}_list')()
            for parent in listing[self.parents_key]:
                children = {each['id'] for each in parent[self.children_key]}
                if self.resource_id in children:
                    return parent['id']
        if unread := assumed():  # a list is not an object
            action_context.withdraw(unread)
            raise errors.UnreadableReply(unread[0].why)
        return None

    def _first_parent(self, shown: Any) -> tuple[str, str]:
        return self.parent_kind, self.properties[self.parent_property]


class PoolMember(_ChildMixin, pool_member.PoolMember):
    creates = (kinds.MEMBER,)
    parent_property = parent_kind = 'pool'
    parents_key, children_key = 'pools', 'members'


class L7Rule(_ChildMixin, l7rule.L7Rule):
    creates = (kinds.L7_RULE,)
    parent_property = parent_kind = 'l7policy'
    parents_key, children_key = 'l7policies', 'rules'


class LoadBalancer(OctaviaMixin, loadbalancer.LoadBalancer):
    creates = (kinds.BALANCER,)
    is_parent = True

    @overrides(features.BLOCKERS)
    def _resource_delete(self) -> None:
        try:
            super()._resource_delete()
        except Exception as error:
            if getattr(error, 'code', None) != 400:
                raise
            found = blockers.diagnose(self, kinds.BALANCER)
            raise errors.Blocked(
                f'Octavia cannot delete load balancer {self.resource_id} - '
                f'{found.lead()}. {found.reason()} Octavia said '
                f'"{sanitize(error)}"'
            ) from error

    def _first_parent(self, shown: Any) -> None:
        return None


class HealthMonitor(_UnderBalancer, health_monitor.HealthMonitor):
    creates = (kinds.HEALTH_MONITOR,)


class L7Policy(_UnderBalancer, l7policy.L7Policy):
    creates = (kinds.L7_POLICY,)
    is_parent = True


class Listener(_UnderBalancer, listener.Listener):
    creates = (kinds.LISTENER,)


class Pool(_UnderBalancer, pool.Pool):
    creates = (kinds.POOL,)
    is_parent = True


_CHILDREN = HealthMonitor, L7Policy, L7Rule, Listener, Pool, PoolMember
TYPES = {f'OS::Octavia::{c.__name__}': c for c in (LoadBalancer, *_CHILDREN)}
