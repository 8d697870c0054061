"""Changes under a load balancer.

Octavia answers 409 for any change under a balancer that is not ACTIVE. Heat 18
to 27 then read the status of the object itself, not of its parents: they retry
until the timeout under a balancer in ERROR, or for a duplicate, and fail on a
passing 409 if the object is in ERROR or has just gone.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from heat.common import exception

from heat_fixes import errors
from heat_fixes.clients import cloud, operation
from heat_fixes.clients.answers import Answer, History, Outcome
from heat_fixes.diagnosis import Blocker, command, listed, sanitize
from heat_fixes.kinds import octavia
from heat_fixes.resources import left_to_parent, ownership
from heat_fixes.resources.machines import reconciler

# A duplicate is a 409 too. Its twin may be one that this update is removing.
_REFUSAL_SECONDS = 45
# Where each kind of object names its parent, nearest first.
_PARENTS = (
    ('loadbalancers', 'load_balancer'),
    ('pools', 'pool'),
    ('listener_id', 'listener'),
)

IF_STUCK = 'If that lasts, ask an administrator to look at Octavia'

Link = tuple[str, str]  # a kind, as octaviaclient spells it, and an ID


class Parent(NamedTuple):
    kind: str
    id: str
    status: str

    @property
    def name(self) -> str:
        return self.kind.replace('_', ' ')


def parent_of(shown: dict[str, Any]) -> Link | None:
    for key, kind in _PARENTS:
        if value := shown.get(key):
            return kind, value if isinstance(value, str) else value[0]['id']
    return None


def read_parents(plugin: Any, link: Link | None) -> tuple[Parent, ...]:
    parents: list[Parent] = []
    # A parent that has gone shows as a 404 for the next request.
    with operation.assuming_nothing(), plugin.ignore_not_found:
        while link:
            kind, parent_id = link
            shown = getattr(plugin.client(), f'{kind}_show')(parent_id)
            parents.insert(0, Parent(*link, shown['provisioning_status']))
            link = None if kind == 'load_balancer' else parent_of(shown)
    return () if link else tuple(parents)


def await_refusal(
    task: str, parents: tuple[Parent, ...], history: History
) -> str:
    """Return why a 409 is worth waiting out. Raise if it cannot pass."""
    if not parents:
        return 'Octavia is busy'
    balancer = parents[0]
    if broken := _broken(parents):
        raise _way_out(task, broken)
    # A balancer that was busy with a sibling may be ACTIVE again by now.
    busy = 'immutable' in history.last.detail or balancer.status != 'ACTIVE'
    if not busy and operation.now() - history.same_since >= _REFUSAL_SECONDS:
        raise reconciler.failure(task, history.last.detail)
    return f'load balancer {balancer.id} is {balancer.status}'


def _broken(parents: tuple[Parent, ...]) -> Parent | None:
    for parent in parents if parents[0].status in ('ACTIVE', 'ERROR') else ():
        # Octavia does not look at a listener's status.
        if parent.status == 'ERROR' and parent.kind != 'listener':
            return parent
    return None


def _way_out(task: str, broken: Parent, *kept: Blocker) -> errors.Blocked:
    """The way that destroys least comes first, as an event may end there."""
    why = f'{broken.name} {broken.id} is in ERROR.'
    to_keep = to_lose = ''
    if kept:
        why += f' It is held by {listed(kept)}.'
        stays = f'{kept[0].kind} {kept[0].id} must stay'
        to_keep, to_lose = f'{stays}: ', f'{stays}, or else '
    if broken.kind != 'load_balancer':
        delete = command('loadbalancer', broken.kind, 'delete', broken.id)
        return reconciler.failure(task, why, f'{to_lose}run {delete}')
    cascade = command('loadbalancer', 'delete', '--cascade', broken.id)
    failover = command('loadbalancer', 'failover', broken.id)
    return reconciler.failure(
        task,
        f'{why} Or delete all that it has with {cascade}.',
        f'{to_keep}have an admin run {failover}',
    )


def conflict(error: Exception) -> Answer:
    # The request ID would make each refusal look new.
    said = str(getattr(error, 'message', error))
    return Answer(Outcome.CONFLICT, sanitize(said))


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

    def reconcile(self) -> str | None:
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
        parents = read_parents(self._resource.client_plugin(), link)
        if not parents:
            return f'Octavia shows it as {status}'
        if (broken := _broken(parents)) and self._leave(broken):
            return None
        return await_refusal(self.task, parents, self.history)

    def _leave(self, parent: Parent) -> bool:
        resource = self._resource
        if not ownership.will_be_deleted(resource, parent.id):
            return False
        kind = resource.creates[0]
        if '{}' in kind.path:
            kind = kind.under(resource._first_parent(None)[1])
        left_to_parent.leave(resource, kind, parent.id)
        operation.current().report(
            f'{parent.name.capitalize()} {parent.id} is in ERROR. Its delete '
            f'will remove {resource.resource_id}.'
        )
        return True

    def if_stuck(self, reason: str) -> str:
        return IF_STUCK

    def _send(self) -> None:
        resource, left = self._resource, set()
        kind, own_id = resource.creates[0], resource.resource_id
        if resource.is_parent:
            left = left_to_parent.children(resource, own_id)
        if left:
            with operation.assuming_nothing():
                below = octavia.descendants(cloud.of(resource), kind, own_id)
                kept = tuple(each for each in below if each.id not in left)
            if kept:
                name = kind.key.replace('loadbalancer', 'load_balancer')
                broken = Parent(name, own_id, 'ERROR')
                raise _way_out(self.task, broken, *kept)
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
            return conflict(error)
        self._resource._delete_called = True  # Heat's own record of it
        return Answer(Outcome.ACCEPTED)
