"""Cinder's objects."""

from __future__ import annotations

from collections.abc import Iterator

from heat_fixes.kinds.kind import Cloud, Kind, Shown

__all__ = ['RESTORED_VOLUME', 'VOLUME']


def _volumes(cloud: Cloud, kind: Kind, match: Shown) -> Iterator[Shown]:
    return cloud.details(kind, name=match['name'].strip())


VOLUME = Kind(
    'volume',
    'block-storage',
    '/volumes',
    'volume',
    marker='metadata',
    search=_volumes,
)
# A restore takes nothing but a name, which Heat replaces afterwards.
RESTORED_VOLUME = VOLUME._replace(
    name='restored volume',
    cli='volume',
    marker='name',
    made_by='POST /backups/{}/restore',
)
