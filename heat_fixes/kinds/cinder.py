"""Cinder's objects."""

from collections.abc import Iterator

from heat_fixes.kinds.blockers import Blocker
from heat_fixes.kinds.kind import ApiObject, Cloud, Kind
from heat_fixes.text import shell_line


def _volumes(
    cloud: Cloud, kind: Kind, match: ApiObject
) -> Iterator[ApiObject]:
    return cloud.details(kind, name=match['name'].strip())


def _users(cloud: Cloud, volume_id: str) -> Iterator[Blocker]:
    shown = cloud.get(VOLUME, volume_id) or {}
    for each in shown.get('attachments', ()):
        server_id = each.get('server_id') or 'a host'
        step = shell_line('server', 'remove', 'volume', server_id, volume_id)
        ends = server_id, f'attachment:{volume_id}'
        owner = f'which has volume {volume_id}'
        yield Blocker('server', server_id, owner, '', '', step, ends)
    for each in cloud.details(_SNAPSHOT, volume_id=volume_id) if shown else ():
        if each['status'] != 'deleting':
            yield snapshot_blocker(each)


def snapshot_blocker(shown: ApiObject) -> Blocker:
    project = shown.get('os-extended-snapshot-attributes:project_id', '')
    owner, name = project and f'project {project}', shown.get('name') or ''
    step = shell_line('volume', 'snapshot', 'delete', shown['id'])
    return Blocker('snapshot', shown['id'], owner, name, project, step)


_SNAPSHOT = Kind('snapshot', 'block-storage', '/snapshots', 'snapshot')
VOLUME = Kind(
    'volume',
    'block-storage',
    '/volumes',
    'volume',
    _users,
    'volume show {}',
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
BACKUP = Kind('volume backup', 'block-storage', '/backups', 'backup')
