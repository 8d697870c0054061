"""Octavia's types that belong to a load balancer.

Octavia answers 409 for any change under a balancer that is not ACTIVE. Heat 18
to 27 then read the status of the object itself, not of its parents: they retry
until the timeout under a balancer in ERROR, and fail on a passing 409 if the
object is in ERROR or has just gone.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from heat.common import exception
from heat.engine import function, resource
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

from heat_fixes import errors
from heat_fixes.clients import operation
from heat_fixes.resources import blockers, stored

# Where each kind of object names its parent, nearest first.
_PARENTS = (
    ('loadbalancers', 'load_balancer'),
    ('pools', 'pool'),
    ('listener_id', 'listener'),
)


# A duplicate is a 409 too. Its twin may be one that this update is removing.
_REFUSAL_SECONDS = 45


class OctaviaMixin(resource.Resource):
    _delete_called: bool
    _refused_since: float | None = None  # with every parent ACTIVE

    def check_delete_complete(self, data: None) -> bool:
        """Heat's own handles a 409 inline, so none of it can be reused."""
        if self.resource_id is None:
            return True
        with self.client_plugin().ignore_not_found:
            reason = self._delete_step()
            if reason:
                operation.current().waiting(reason)
                return False
        return True

    def _delete_step(self) -> str | None:
        """Return what is being waited for, or None when done."""
        if not self._delete_called:
            try:
                self._resource_delete()
            except Exception as error:
                if not self.client_plugin().is_conflict(error):
                    raise
                return self._why_refused(error)
            self._delete_called = True
        status = self._show_resource()['provisioning_status']
        if status == 'ERROR':
            raise exception.ResourceInError(
                resource_status=status,
                status_reason=f'Octavia failed to delete {self.resource_id}',
            )
        if status == 'DELETED':
            return None
        return f'Octavia shows {self.resource_id} as {status}'

    def _why_refused(self, error: Exception) -> str | None:
        shown = self._show_resource()
        status = shown['provisioning_status']
        if status == 'DELETED':
            return None
        if parent := self._first_parent(shown):
            return self._check_parents(parent, error)
        return f'Octavia shows {self.resource_id} as {status}'

    def _resource_create(self, properties: Any) -> Any:
        with self._failing_under_error():
            return super()._resource_create(properties)

    def _resource_update(self, prop_diff: Any) -> Any:
        with self._failing_under_error():
            return super()._resource_update(prop_diff)

    @contextlib.contextmanager
    def _failing_under_error(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if self.client_plugin().is_conflict(error):
                for key in ('loadbalancer', 'pool', 'l7policy', 'listener'):
                    if key in self.properties and self.properties[key]:
                        kind = key.replace('loadbalancer', 'load_balancer')
                        parent = kind, self.properties[key]
                        reason = self._check_parents(parent, error)
                        operation.current().waiting(reason)
                        break
            raise

    def _check_parents(
        self, link: tuple[str, str] | None, error: Exception
    ) -> str:
        """After a 409, fail if it is for good, or say what it is for."""
        parents = []
        # A parent that has gone shows as a 404 for the next request.
        with (
            operation.assuming_nothing(),
            self.client_plugin().ignore_not_found,
        ):
            while link:
                kind, parent_id = link
                parent = getattr(self.client(), f'{kind}_show')(parent_id)
                parents.append(
                    (kind, parent_id, parent['provisioning_status'])
                )
                link = None if kind == 'load_balancer' else _parent_of(parent)
        if link or not parents:
            return 'Octavia is busy'
        _, balancer_id, balancer_status = parents[-1]
        for kind, parent_id, status in reversed(parents):
            # Octavia does not look at a listener's status.
            blocks = status == 'ERROR' and kind != 'listener'
            if blocks and balancer_status in ('ACTIVE', 'ERROR'):
                raise errors.Blocked(
                    f'{kind.replace("_", " ")} {parent_id} is in ERROR. '
                    f'{_way_out(kind, parent_id)}. Until then Octavia cannot '
                    f'{self.action.lower()} {self.resource_id or self.type()}.'
                )
        # A balancer that was busy with a sibling may be ACTIVE again by now.
        busy = 'immutable' in str(error) or balancer_status != 'ACTIVE'
        if busy or self._refused_since is None:
            self._refused_since = None if busy else operation.now()
        elif operation.now() - self._refused_since >= _REFUSAL_SECONDS:
            raise errors.Blocked(
                f'Octavia cannot {self.action.lower()} '
                f'{self.resource_id or self.type()}: {errors.inert(error)}'
            )
        return f'load balancer {balancer_id} is {balancer_status}'

    def _first_parent(self, shown: Any) -> tuple[str, str] | None:
        return _parent_of(shown)


def _parent_of(shown: dict[str, Any]) -> tuple[str, str] | None:
    for key, kind in _PARENTS:
        if value := shown.get(key):
            return kind, value if isinstance(value, str) else value[0]['id']
    return None


def _way_out(kind: str, object_id: str) -> str:
    if kind != 'load_balancer':
        delete = blockers.command('loadbalancer', kind, 'delete', object_id)
        return f'Delete it with {delete}'
    cascade = blockers.command(
        'loadbalancer', 'delete', '--cascade', object_id
    )
    failover = blockers.command('loadbalancer', 'failover', object_id)
    return (
        f'Delete the balancer and all under it with {cascade}, or have an '
        f'administrator repair it with {failover}'
    )


class _ChildMixin(OctaviaMixin):
    """A type whose URL holds the ID of a parent that may be given by name.

    By the time of the delete the name may lead nowhere, or to another parent,
    and Heat 18 to 27 take the 404 for success. So the parent is found by its
    child.
    """

    parent_property: str
    parent_kind: str
    parents_key: str
    children_key: str

    _orphaned = False

    def handle_create(self) -> Any:
        if self._is_parent_named():
            self.data_set(stored.PARENT, self.properties[self.parent_property])
        return super().handle_create()

    def handle_delete(self) -> None:
        super().handle_delete()
        if self.resource_id is None or not self._is_parent_named():
            return
        parent_id = self.data().get(stored.PARENT)
        if not parent_id:
            try:
                parent_id = self._find_parent()
            except errors.UnreadableReply:
                return  # the DELETE goes to whatever the name leads to
        self._orphaned = parent_id is None
        found = self.properties.translation.resolved_translations
        found[self.parent_property] = parent_id

    def _is_parent_named(self) -> bool:
        given = self.properties.data.get(self.parent_property)
        given = function.resolve(given)
        return isinstance(given, str) and not uuidutils.is_uuid_like(given)

    def check_delete_complete(self, data: None) -> bool:
        return self._orphaned or super().check_delete_complete(data)

    def _find_parent(self) -> str | None:
        current = operation.current()
        before = len(current.assumptions)
        with self.client_plugin().ignore_not_found:
            listing = getattr(self.client(), f'{self.parent_kind}_list')()
            for parent in listing[self.parents_key]:
                children = {each['id'] for each in parent[self.children_key]}
                if self.resource_id in children:
                    return parent['id']
        if current.assumptions[before:]:  # a list is not an object
            raise errors.UnreadableReply(current.assumptions.pop().why)
        return None

    def _first_parent(self, shown: Any) -> tuple[str, str]:
        return self.parent_kind, self.properties[self.parent_property]


class PoolMember(_ChildMixin, pool_member.PoolMember):
    parent_property = parent_kind = 'pool'
    parents_key, children_key = 'pools', 'members'


class L7Rule(_ChildMixin, l7rule.L7Rule):
    parent_property = parent_kind = 'l7policy'
    parents_key, children_key = 'l7policies', 'rules'


class LoadBalancer(OctaviaMixin, loadbalancer.LoadBalancer):
    def _resource_delete(self) -> None:
        try:
            super()._resource_delete()
        except Exception as error:
            if getattr(error, 'code', None) != 400:
                raise
            see = blockers.command(
                'loadbalancer', 'status', 'show', self.resource_id
            )
            raise errors.Blocked(
                f'Octavia cannot delete load balancer {self.resource_id}. '
                f'{blockers.explain(self._children, see)} Octavia said '
                f'"{errors.inert(error)}"'
            ) from error

    def _children(self) -> Iterator[blockers.Blocker]:
        shown = self._show_resource()
        for kind in ('listener', 'pool'):
            for child in shown[f'{kind}s']:
                owner = f'project {shown["project_id"]}'
                yield blockers.Blocker(kind, child['id'], owner)

    def _first_parent(self, shown: Any) -> None:
        return None


class HealthMonitor(OctaviaMixin, health_monitor.HealthMonitor):
    pass


class L7Policy(OctaviaMixin, l7policy.L7Policy):
    pass


class Listener(OctaviaMixin, listener.Listener):
    pass


class Pool(OctaviaMixin, pool.Pool):
    pass


TYPES = {
    f'OS::Octavia::{kind.__name__}': kind
    for kind in (
        HealthMonitor,
        L7Policy,
        L7Rule,
        Listener,
        LoadBalancer,
        Pool,
        PoolMember,
    )
}
