"""Changes under a load balancer.

Octavia answers 409 for any change under a balancer that is not ACTIVE. Heat 18
to 27 then read the status of the object itself, not of its parents: they retry
until the timeout under a balancer in ERROR, or for a duplicate, and fail on a
passing 409 if the object is in ERROR or has just gone.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from heat.common import exception

from heat_fixes.clients import cloud, operation
from heat_fixes.clients.answers import Answer, History, Outcome
from heat_fixes.diagnosis import Blocker, command, listed, sanitize
from heat_fixes.kinds import octavia
from heat_fixes.resources import ownership
from heat_fixes.resources.machines import reconciler
from heat_fixes.resources.machines.reconciler import Decision, Fail, Send, Wait

# A duplicate is a 409 too. Its twin may be one that this update is removing.
_REFUSAL_SECONDS = 45
# Where each kind of object names its parent, nearest first.
_PARENTS = (
    ('loadbalancers', 'load_balancer'),
    ('pools', 'pool'),
    ('listener_id', 'listener'),
)

_KINDS = {
    'l7policy': octavia.L7_POLICY,
    'load_balancer': octavia.BALANCER,
    'pool': octavia.POOL,
}
IF_STUCK = 'If that lasts, ask an administrator to look at Octavia'

Link = tuple[str, str]  # a kind, as octaviaclient spells it, and an ID


class Parent(NamedTuple):
    kind: str
    id: str
    status: str


class Observed(NamedTuple):
    status: str = ''
    parents: tuple[Parent, ...] = ()  # the balancer first; none if unknown
    # What must stay under a parent in ERROR. None if that is not known.
    kept: tuple[Blocker, ...] | None = None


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
    parents: tuple[Parent, ...],
    history: History,
    now: float,
    kept: tuple[Blocker, ...] = (),
) -> Send | Fail:
    """Whether a 409 can pass."""
    if not parents:
        return Send('Octavia is busy')
    balancer = parents[0]
    if broken := _broken(parents):
        return _way_out(broken, kept)
    # A balancer that was busy with a sibling may be ACTIVE again by now.
    busy = 'immutable' in history.last.detail or balancer.status != 'ACTIVE'
    if not busy and now - history.same_since >= _REFUSAL_SECONDS:
        return Fail(history.last.detail)
    return Send(f'load balancer {balancer.id} is {balancer.status}')


def _broken(parents: tuple[Parent, ...]) -> Parent | None:
    for parent in parents if parents[0].status in ('ACTIVE', 'ERROR') else ():
        # Octavia does not look at a listener's status.
        if parent.status == 'ERROR' and parent.kind != 'listener':
            return parent
    return None


def _way_out(broken: Parent, kept: tuple[Blocker, ...]) -> Fail:
    """The way that destroys least comes first, as an event may end there."""
    why = f'{broken.kind.replace("_", " ")} {broken.id} is in ERROR.'
    to_keep = to_lose = ''
    if kept:
        why += f' It is held by {listed(kept)}.'
        stays = f'{kept[0].kind} {kept[0].id} must stay'
        to_keep, to_lose = f'{stays}: ', f'{stays}, or else '
    if broken.kind != 'load_balancer':
        delete = command('loadbalancer', broken.kind, 'delete', broken.id)
        return Fail(why, f'{to_lose}run {delete}')
    cascade = command('loadbalancer', 'delete', '--cascade', broken.id)
    failover = command('loadbalancer', 'failover', broken.id)
    return Fail(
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
    has. That is done if this operation is deleting every one of those.
    """

    def __init__(self, resource: Any) -> None:
        super().__init__()
        self.task = f'delete {resource.resource_id}'
        self._resource = resource
        self._due = True
        self._instead: Parent | None = None
        self._cascaded = False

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
        if self._cascaded and self._instead:
            kind, parent_id, _ = self._instead
            parent = cloud.of(self._resource).get(_KINDS[kind], parent_id)
            status = (parent or {}).get('provisioning_status', 'DELETED')
        if self.history.accepted and status == 'ERROR':
            # Heat retries a create whose clean-up fails with this.
            raise exception.ResourceInError(
                resource_status=status,
                status_reason=f'Octavia failed to {self.task}',
            )
        if self.history.accepted or status == 'DELETED':
            return Observed(status)
        link = self._resource._first_parent(shown)
        parents = read_parents(self._resource.client_plugin(), link)
        self._instead = _broken(parents) if parents else None
        return Observed(
            status, parents, self._instead and self._kept(self._instead)
        )

    def _kept(self, parent: Parent) -> tuple[Blocker, ...] | None:
        resource = self._resource
        if not ownership.will_be_deleted(resource, parent.id, unasked=True):
            return None
        with operation.assuming_nothing():
            kind = _KINDS[parent.kind]
            below = list(
                octavia.descendants(cloud.of(resource), kind, parent.id)
            )
        return tuple(
            each
            for each in below
            if each.id != resource.resource_id
            and not ownership.will_be_deleted(resource, each.id, unasked=True)
        )

    def if_stuck(self, reason: str) -> str:
        return IF_STUCK

    @staticmethod
    def decide(observed: Observed, history: History, now: float) -> Decision:
        if observed.status == 'DELETED':
            return None
        if observed.kept == ():
            return Send('its parent in ERROR is being deleted')
        if observed.parents:
            return refusal(observed.parents, history, now, observed.kept or ())
        reason = f'Octavia shows it as {observed.status}'
        return Wait(reason) if history.accepted else Send(reason)

    def _send(self) -> None:
        if self._instead is None:
            self._resource._resource_delete()
            return
        kind, parent_id, _ = self._instead
        how = {'cascade': True} if kind == 'load_balancer' else {}
        getattr(self._resource.client(), f'{kind}_delete')(parent_id, **how)
        self._cascaded = True

    def act(self) -> Answer:
        try:
            self._send()
        except Exception as error:
            if not self._resource.client_plugin().is_conflict(error):
                raise
            return conflict(error)
        self._resource._delete_called = True  # Heat's own record of it
        return Answer(Outcome.ACCEPTED)
