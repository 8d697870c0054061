"""Changes under a load balancer.

Octavia answers 409 for any change under a balancer that is not ACTIVE. Heat 18
to 27 then read the status of the object itself, not of its parents: they retry
until the timeout under a balancer in ERROR, or for a duplicate, and fail on a
passing 409 if the object is in ERROR or has just gone.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from heat.common import exception

from heat_fixes.clients import operation
from heat_fixes.clients.answers import Answer, History, Outcome
from heat_fixes.diagnosis import command, sanitize
from heat_fixes.resources.machines import reconciler
from heat_fixes.resources.machines.reconciler import Decision, Fail, Send, Wait

__all__ = ['Delete', 'Link', 'parent_of', 'read_parents', 'refusal']

# A duplicate is a 409 too. Its twin may be one that this update is removing.
_REFUSAL_SECONDS = 45
# Where each kind of object names its parent, nearest first.
_PARENTS = (
    ('loadbalancers', 'load_balancer'),
    ('pools', 'pool'),
    ('listener_id', 'listener'),
)

Link = tuple[str, str]  # a kind, as octaviaclient spells it, and an ID


class Parent(NamedTuple):
    kind: str
    id: str
    status: str


class Observed(NamedTuple):
    status: str = ''
    parents: tuple[Parent, ...] = ()  # the balancer first; none if unknown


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


def refusal(
    parents: tuple[Parent, ...], history: History, now: float
) -> Send | Fail:
    """Whether a 409 can pass."""
    if not parents:
        return Send('Octavia is busy')
    balancer = parents[0]
    for kind, parent_id, status in parents:
        # Octavia does not look at a listener's status.
        blocks = status == 'ERROR' and kind != 'listener'
        if blocks and balancer.status in ('ACTIVE', 'ERROR'):
            return Fail(
                f'{kind.replace("_", " ")} {parent_id} is in ERROR.',
                _way_out(kind, parent_id),
            )
    # A balancer that was busy with a sibling may be ACTIVE again by now.
    busy = 'immutable' in history.last.detail or balancer.status != 'ACTIVE'
    if not busy and now - history.same_since >= _REFUSAL_SECONDS:
        return Fail(history.last.detail)
    return Send(f'load balancer {balancer.id} is {balancer.status}')


def _way_out(kind: str, object_id: str) -> str:
    if kind != 'load_balancer':
        return f'run {command("loadbalancer", kind, "delete", object_id)}'
    cascade = command('loadbalancer', 'delete', '--cascade', object_id)
    failover = command('loadbalancer', 'failover', object_id)
    return f'run {cascade}, or have an administrator run {failover}'


def conflict(error: Exception) -> Answer:
    # The request ID would make each refusal look new.
    said = str(getattr(error, 'message', error))
    return Answer(Outcome.CONFLICT, sanitize(said))


class Delete(reconciler.Reconciler):
    """The first DELETE is sent without a look, since a second is harmless."""

    def __init__(self, resource: Any) -> None:
        super().__init__()
        self.task = f'delete {resource.resource_id}'
        self._resource = resource
        self._due = True

    def reconcile(self) -> str | None:
        """As Heat does, each poll sends first and then looks."""
        if self._due:
            self.note(self.act())
        decision = self.decide(self.observe(), self.history, self.now())
        if isinstance(decision, Fail):
            raise decision.error(self.task)
        self._due = isinstance(decision, Send)
        return decision.reason if decision else None

    def observe(self) -> Observed:
        shown = self._resource._show_resource()
        status = shown['provisioning_status']
        if self.history.accepted and status == 'ERROR':
            # Heat retries a create whose clean-up fails with this.
            raise exception.ResourceInError(
                resource_status=status,
                status_reason=f'Octavia failed to {self.task}',
            )
        if self.history.accepted or status == 'DELETED':
            return Observed(status)
        link = self._resource._first_parent(shown)
        return Observed(
            status, read_parents(self._resource.client_plugin(), link)
        )

    @staticmethod
    def decide(observed: Observed, history: History, now: float) -> Decision:
        if observed.status == 'DELETED':
            return None
        if observed.parents:
            return refusal(observed.parents, history, now)
        reason = f'Octavia shows it as {observed.status}'
        return Wait(reason) if history.accepted else Send(reason)

    def act(self) -> Answer:
        try:
            self._resource._resource_delete()
        except Exception as error:
            if not self._resource.client_plugin().is_conflict(error):
                raise
            return conflict(error)
        self._resource._delete_called = True  # Heat's own record of it
        return Answer(Outcome.ACCEPTED)
