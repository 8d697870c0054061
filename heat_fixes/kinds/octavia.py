"""Octavia's objects, and what can hold up their deletes."""

from collections.abc import Iterator
from typing import Any

from heat_fixes.kinds.blockers import Blocker
from heat_fixes.kinds.kind import Cloud, Kind
from heat_fixes.text import shell_line


def descendants(
    cloud: Cloud, kind: Kind, object_id: str, deep: bool = True
) -> Iterator[Blocker]:
    """What would go with an object."""
    shown = cloud.get(kind, object_id) or {}
    if monitor_id := shown.get('healthmonitor_id'):
        shown['healthmonitors'] = [{'id': monitor_id}]
    for field, child in _CHILDREN.get(kind.key, {}).items():
        parent = [object_id] * ('{}' in child.path)
        for each in shown.get(field) or ():
            project = shown['project_id']
            step = shell_line(*child.words, 'delete', *parent, each['id'])
            yield Blocker(
                child.name, each['id'], f'project {project}', '', project, step
            )
            if deep and child.key in _CHILDREN:
                yield from descendants(cloud, child, each['id'])


def _in_the_way(cloud: Cloud, balancer_id: str) -> Iterator[Blocker]:
    """In ERROR it can only go whole, so every descendant counts."""
    shown = cloud.get(BALANCER, balancer_id) or {}
    deep = shown.get('provisioning_status') == 'ERROR'
    return descendants(cloud, BALANCER, balancer_id, deep)


def _kind(name: str, path: str, key: str, **columns: Any) -> Kind:
    """A marker costs a change to the balancer, so a natural key is better."""
    columns.setdefault('cli', f'loadbalancer {key}')
    if 'natural_key' not in columns:
        columns['marker'] = 'description'
    return Kind(name, 'load-balancer', f'/v2.0/lbaas/{path}', key, **columns)


BALANCER = _kind(
    'load balancer',
    'loadbalancers',
    'loadbalancer',
    blockers=_in_the_way,
    see='loadbalancer status show {}',
    cli='loadbalancer',
    compared=('vip_subnet_id',),
)
LISTENER = _kind(
    'listener',
    'listeners',
    'listener',
    natural_key=('loadbalancer_id', 'protocol', 'protocol_port', 'name'),
    compared=('loadbalancer_id', 'protocol', 'protocol_port'),
)
POOL = _kind('pool', 'pools', 'pool', compared=('protocol', 'lb_algorithm'))
MEMBER = _kind(
    'member',
    'pools/{}/members',
    'member',
    natural_key=('address', 'protocol_port'),
)
HEALTH_MONITOR = _kind(
    'health monitor',
    'healthmonitors',
    'healthmonitor',
    natural_key=('pool_id', 'type', 'delay', 'timeout', 'max_retries'),
)
L7_POLICY = _kind('L7 policy', 'l7policies', 'l7policy', compared=('action',))
L7_RULE = _kind(
    'L7 rule',
    'l7policies/{}/rules',
    'rule',
    cli='loadbalancer l7rule',
    natural_key=('type', 'compare_type', 'key', 'value'),
)

# By each kind's key, and the field that lists them.
_CHILDREN = {
    'loadbalancer': {'listeners': LISTENER, 'pools': POOL},
    'listener': {'l7policies': L7_POLICY},
    'l7policy': {'rules': L7_RULE},
    'pool': {'members': MEMBER, 'healthmonitors': HEALTH_MONITOR},
}
