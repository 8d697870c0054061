"""Judges the 409 with which Octavia refuses a change under a load balancer.

Octavia answers 409 for any change under a balancer that is not ACTIVE. Heat 18
to 27 then read the status of the object itself, and not of its parents. As a
result they retry until the stack's timeout under a balancer in ERROR, or if
the object would be a duplicate. They also fail on a temporary 409, if the
object is in ERROR or has just gone.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from heat_fixes import action_context, clock, errors
from heat_fixes.clients.answers import Answer, History, Outcome
from heat_fixes.kinds.blockers import Blocker, listed
from heat_fixes.kinds.kind import ApiObject
from heat_fixes.resources import reconciler
from heat_fixes.text import command, sanitize

if TYPE_CHECKING:
    from heat.engine.clients.os.octavia import OctaviaClientPlugin

# For how long the same 409 is retried under an ACTIVE balancer. Octavia gives
# a 409 for a duplicate too, and this update may be about to remove the object
# that has the same address or port.
_REFUSAL_SECONDS = 45
# The fields in which an object names its parent, each with the parent's kind.
# The first field that is set counts.
_PARENT_FIELDS = (
    ('loadbalancers', 'load_balancer'),
    ('pools', 'pool'),
    ('listener_id', 'listener'),
)

# The user's next step, in the event about a long wait for Octavia.
IF_STUCK = 'If that lasts, ask an administrator to look at Octavia'


class Link(NamedTuple):
    """A reference from an object to its parent."""

    kind: str  # as in the names of octaviaclient's methods: 'load_balancer'
    id: str


class Parent(NamedTuple):
    """An object above the one that is being changed, as Octavia shows it."""

    kind: str  # as in a Link
    id: str
    status: str  # its provisioning status

    @property
    def name(self) -> str:
        """The parent's kind, as words for a message."""
        return self.kind.replace('_', ' ')


def parent_of(found: ApiObject) -> Link | None:
    """Return the parent that an object names, if it names one."""
    for field, kind in _PARENT_FIELDS:
        if value := found.get(field):
            # A field holds either an ID or a list of objects.
            parent_id = value if isinstance(value, str) else value[0]['id']
            return Link(kind, parent_id)
    return None


def read_parents(
    plugin: OctaviaClientPlugin, link: Link | None
) -> tuple[Parent, ...]:
    """Read a parent and all above it, and return them with the balancer first.

    Return none at all if one of them has gone. The next request for the change
    then gets a 404 of its own.
    """
    parents: list[Parent] = []
    with action_context.assuming_nothing(), plugin.ignore_not_found:
        while link:
            show = getattr(plugin.client(), f'{link.kind}_show')
            found = show(link.id)
            status = found['provisioning_status']
            parents.insert(0, Parent(link.kind, link.id, status))
            link = None if link.kind == 'load_balancer' else parent_of(found)
        return tuple(parents)
    return ()


def await_refusal(
    task: str, parents: tuple[Parent, ...], history: History
) -> str:
    """Return why a 409 is worth waiting out, or raise Blocked if it is not.

    ``parents`` comes from ``read_parents``, and ``history`` has the refusals.
    """
    if not parents:
        return 'Octavia is busy'
    balancer = parents[0]
    if broken := parent_in_error(parents):
        raise error_for_parent(task, broken)
    # Octavia calls a busy balancer "immutable". A balancer that was busy with
    # another object at the time of the refusal may be ACTIVE again by now.
    is_busy = 'immutable' in history.last.detail or balancer.status != 'ACTIVE'
    if not is_busy and clock.now() - history.same_since >= _REFUSAL_SECONDS:
        raise reconciler.failure(task, history.last.detail)
    return f'load balancer {balancer.id} is {balancer.status}'


def parent_in_error(parents: tuple[Parent, ...]) -> Parent | None:
    """Return the highest parent whose ERROR status makes Octavia refuse.

    Return None while the balancer is busy, since that explains a refusal too.
    """
    balancer = parents[0]
    if balancer.status not in ('ACTIVE', 'ERROR'):
        return None
    for parent in parents:
        # Octavia does not check a listener's status.
        if parent.status == 'ERROR' and parent.kind != 'listener':
            return parent
    return None


def error_for_parent(
    task: str, broken: Parent, *kept: Blocker
) -> errors.Blocked:
    """Return the error for a task that a parent in ERROR prevents.

    ``kept`` are the objects under that parent which the stack must not delete.
    The remedy that destroys least comes first, since an event may be cut off.
    """
    lead = f'{kept[0].kind} {kept[0].id} must stay' if kept else ''
    if broken.kind == 'load_balancer':
        failover = command('loadbalancer', 'failover', broken.id)
        step = f'have an admin run {failover}'
        lead = f'{lead}: {step}' if kept else step
        cascade = command('loadbalancer', 'delete', '--cascade')
        alternative = f' Or delete all that it has with {cascade}.'
    else:
        delete = command('loadbalancer', broken.kind, 'delete', broken.id)
        lead = f'{lead}, or else run {delete}' if kept else f'run {delete}'
        alternative = ''
    why = f'that {broken.name} is in ERROR.'
    if kept:
        why += f' It is held by {listed(kept, said=lead)}.'
    task = task.replace(broken.id, f'the {broken.name}')
    return reconciler.failure(task, why + alternative, lead)


def conflict(error: Exception) -> Answer:
    """Return the answer that stands for octaviaclient's error for a 409."""
    # str(error) has the request's ID, which would make each refusal look new.
    message = str(getattr(error, 'message', error))
    return Answer(Outcome.CONFLICT, sanitize(message))
