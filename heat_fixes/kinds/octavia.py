"""Octavia's objects, and what can hold up their deletes."""

from __future__ import annotations

from collections.abc import Iterator

from heat_fixes.diagnosis import Blocker
from heat_fixes.kinds.kind import Cloud, Kind

__all__ = ['BALANCER']


def _children(cloud: Cloud, balancer_id: str) -> Iterator[Blocker]:
    shown = cloud.get(BALANCER, balancer_id) or {}
    for kind in ('listener', 'pool'):
        for child in shown.get(f'{kind}s', ()):
            yield Blocker(kind, child['id'], f'project {shown["project_id"]}')


BALANCER = Kind(
    'load balancer',
    'load-balancer',
    '/v2.0/lbaas/loadbalancers',
    'loadbalancer',
    _children,
    'loadbalancer status show {}',
)
