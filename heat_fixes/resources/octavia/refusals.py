"""Changes under a load balancer.

Octavia answers 409 for any change under a balancer that is not ACTIVE. Heat 18
to 27 then read the status of the object itself, not of its parents: they retry
until the timeout under a balancer in ERROR, or for a duplicate, and fail on a
passing 409 if the object is in ERROR or has just gone.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from heat_fixes import action_context, clock, errors
from heat_fixes.clients.answers import Answer, History, Outcome
from heat_fixes.kinds.blockers import Blocker, listed
from heat_fixes.resources import reconciler
from heat_fixes.text import command, sanitize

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
    with action_context.assuming_nothing(), plugin.ignore_not_found:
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
    if broken := parent_in_error(parents):
        raise error_for_parent(task, broken)
    # A balancer that was busy with a sibling may be ACTIVE again by now.
    busy = 'immutable' in history.last.detail or balancer.status != 'ACTIVE'
    if not busy and clock.now() - history.same_since >= _REFUSAL_SECONDS:
        raise reconciler.failure(task, history.last.detail)
    return f'load balancer {balancer.id} is {balancer.status}'


def parent_in_error(parents: tuple[Parent, ...]) -> Parent | None:
    for parent in parents if parents[0].status in ('ACTIVE', 'ERROR') else ():
        # Octavia does not look at a listener's status.
        if parent.status == 'ERROR' and parent.kind != 'listener':
            return parent
    return None


def error_for_parent(
    task: str, broken: Parent, *kept: Blocker
) -> errors.Blocked:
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
