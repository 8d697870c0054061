"""The kinds of Octavia's objects, and what blocks a load balancer's delete.

Removing a marker costs an update of the whole load balancer. A kind therefore
has a marker only if it has no natural key.
"""

from collections.abc import Iterator

from heat_fixes.kinds.blockers import Blocker, Harm, Remedy
from heat_fixes.kinds.kind import Cloud, Kind
from heat_fixes.text import shell_line


def descendants(
    cloud: Cloud, kind: Kind, object_id: str, deep: bool = True
) -> Iterator[Blocker]:
    """Yield the objects that a cascading delete of an object would remove.

    If ``deep`` is false, only the object's direct children are yielded.
    """
    parent = cloud.get(kind, object_id) or {}
    # A pool shows its health monitor as an ID, and other children as lists.
    if monitor_id := parent.get('healthmonitor_id'):
        parent['healthmonitors'] = [{'id': monitor_id}]
    for field, child_kind in _CHILDREN.get(kind.key, {}).items():
        # The command for a member or an L7 rule also takes the parent's ID.
        parent_ids = [object_id] if '{}' in child_kind.path else []
        for child in parent.get(field) or ():
            words = *child_kind.words, 'delete', *parent_ids, child['id']
            yield Blocker(
                kind=child_kind.name,
                id=child['id'],
                owner=f'project {parent["project_id"]}',
                project=parent['project_id'],
                remedy=Remedy.of(Harm.DELETES, *words),
                parent_id=''.join(parent_ids),
            )
            if deep and child_kind.key in _CHILDREN:
                yield from descendants(cloud, child_kind, child['id'])


def _balancer_blockers(cloud: Cloud, balancer_id: str) -> Iterator[Blocker]:
    """Yield the objects under a load balancer that block its delete.

    Normally those are its listeners and pools. A load balancer in ERROR can
    only be deleted with everything under it, so then every descendant counts.
    """
    balancer = cloud.get(BALANCER, balancer_id) or {}
    is_in_error = balancer.get('provisioning_status') == 'ERROR'
    failover = shell_line('loadbalancer', 'failover', balancer_id)
    for child in descendants(cloud, BALANCER, balancer_id, deep=is_in_error):
        if is_in_error:  # Octavia deletes no child until it is repaired.
            commands = failover, *child.remedy.commands
            child = child._replace(remedy=Remedy(Harm.DELETES, commands))
        yield child


BALANCER = Kind(
    name='load balancer',
    service='load-balancer',
    path='/v2.0/lbaas/loadbalancers',
    key='loadbalancer',
    blockers=_balancer_blockers,
    show_command='loadbalancer status show {}',
    cli='loadbalancer',
    marker='description',
    compared=('vip_subnet_id',),
)
LISTENER = Kind(
    name='listener',
    service='load-balancer',
    path='/v2.0/lbaas/listeners',
    key='listener',
    cli='loadbalancer listener',
    natural_key=('loadbalancer_id', 'protocol', 'protocol_port', 'name'),
    compared=('loadbalancer_id', 'protocol', 'protocol_port'),
)
POOL = Kind(
    name='pool',
    service='load-balancer',
    path='/v2.0/lbaas/pools',
    key='pool',
    cli='loadbalancer pool',
    marker='description',
    compared=('protocol', 'lb_algorithm'),
)
MEMBER = Kind(
    name='member',
    service='load-balancer',
    path='/v2.0/lbaas/pools/{}/members',
    key='member',
    cli='loadbalancer member',
    natural_key=('address', 'protocol_port'),
)
HEALTH_MONITOR = Kind(
    name='health monitor',
    service='load-balancer',
    path='/v2.0/lbaas/healthmonitors',
    key='healthmonitor',
    cli='loadbalancer healthmonitor',
    natural_key=('pool_id', 'type', 'delay', 'timeout', 'max_retries'),
)
L7_POLICY = Kind(
    name='L7 policy',
    service='load-balancer',
    path='/v2.0/lbaas/l7policies',
    key='l7policy',
    cli='loadbalancer l7policy',
    marker='description',
    compared=('action',),
)
L7_RULE = Kind(
    name='L7 rule',
    service='load-balancer',
    path='/v2.0/lbaas/l7policies/{}/rules',
    key='rule',
    cli='loadbalancer l7rule',
    natural_key=('type', 'compare_type', 'key', 'value'),
)

# For the ``key`` of each parent kind: the fields in which the parent lists its
# children, and the kind of those children.
_CHILDREN = {
    'loadbalancer': {'listeners': LISTENER, 'pools': POOL},
    'listener': {'l7policies': L7_POLICY},
    'l7policy': {'rules': L7_RULE},
    'pool': {'members': MEMBER, 'healthmonitors': HEALTH_MONITOR},
}
