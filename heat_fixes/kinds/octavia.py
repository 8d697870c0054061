"""Octavia's objects, and what can hold up their deletes."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from heat_fixes.diagnosis import Blocker
from heat_fixes.kinds.kind import Cloud, Kind

__all__ = [
    'BALANCER',
    'HEALTH_MONITOR',
    'L7_POLICY',
    'L7_RULE',
    'LISTENER',
    'MEMBER',
    'POOL',
]


def _children(cloud: Cloud, balancer_id: str) -> Iterator[Blocker]:
    shown = cloud.get(BALANCER, balancer_id) or {}
    for kind in ('listener', 'pool'):
        for child in shown.get(f'{kind}s', ()):
            yield Blocker(kind, child['id'], f'project {shown["project_id"]}')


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
    blockers=_children,
    see='loadbalancer status show {}',
    cli='loadbalancer',
)
LISTENER = _kind(
    'listener',
    'listeners',
    'listener',
    natural_key=('loadbalancer_id', 'protocol', 'protocol_port', 'name'),
)
POOL = _kind('pool', 'pools', 'pool')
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
L7_POLICY = _kind('L7 policy', 'l7policies', 'l7policy')
L7_RULE = _kind(
    'L7 rule',
    'l7policies/{}/rules',
    'rule',
    cli='loadbalancer l7rule',
    natural_key=('type', 'compare_type', 'key', 'value'),
)
