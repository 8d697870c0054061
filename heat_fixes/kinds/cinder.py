"""The kinds of Cinder's objects, and what blocks the delete of a volume."""

from collections.abc import Iterator

from heat_fixes.kinds.blockers import Blocker, Harm, Remedy
from heat_fixes.kinds.kind import ApiObject, Cloud, Kind

# The devices of a root volume, which Nova does not detach from its server.
_ROOT_DEVICES = '/dev/vda', '/dev/sda', '/dev/xvda'


def _search_volumes(
    cloud: Cloud, kind: Kind, match: ApiObject
) -> Iterator[ApiObject]:
    """Return the volumes that have the name in ``match``."""
    return cloud.details(kind, name=match['name'].strip())


def _volume_blockers(cloud: Cloud, volume_id: str) -> Iterator[Blocker]:
    """Yield the servers that a volume is attached to, then its snapshots."""
    volume = cloud.get(VOLUME, volume_id)
    if not volume:
        return
    for attachment in volume.get('attachments', ()):
        server_id = attachment.get('server_id') or 'a host'
        is_first_disk = attachment.get('device') in _ROOT_DEVICES
        if is_first_disk and volume.get('bootable') == 'true':
            remedy = Remedy.of(Harm.DELETES, 'server', 'delete', server_id)
        else:
            words = 'server', 'remove', 'volume', server_id, volume_id
            remedy = Remedy.of(Harm.DETACHES, *words)
        yield Blocker(
            kind='server',
            id=server_id,
            owner=f'which has volume {volume_id}',
            remedy=remedy,
            goes_with=(server_id, f'attachment:{volume_id}'),
        )
    for snapshot in cloud.details(_SNAPSHOT, volume_id=volume_id):
        if snapshot['status'] != 'deleting':
            yield snapshot_blocker(snapshot)


def snapshot_blocker(snapshot: ApiObject) -> Blocker:
    """Return a snapshot as a blocker of its volume's delete."""
    project = snapshot.get('os-extended-snapshot-attributes:project_id', '')
    words = 'volume', 'snapshot', 'delete', snapshot['id']
    return Blocker(
        kind='snapshot',
        id=snapshot['id'],
        owner=f'project {project}' if project else '',
        name=snapshot.get('name') or '',
        project=project,
        remedy=Remedy.of(Harm.DELETES, *words),
    )


_SNAPSHOT = Kind(
    name='snapshot',
    service='block-storage',
    path='/snapshots',
    key='snapshot',
)
VOLUME = Kind(
    name='volume',
    service='block-storage',
    path='/volumes',
    key='volume',
    blockers=_volume_blockers,
    show_command='volume show {}',
    marker='metadata',
    search=_search_volumes,
)
# A volume that is made by restoring a backup. The restore request takes a name
# but no metadata, so the name carries the marker. Heat renames the volume
# afterwards.
RESTORED_VOLUME = VOLUME._replace(
    name='restored volume',
    cli='volume',
    marker='name',
    made_by='POST /backups/{}/restore',
)
BACKUP = Kind(
    name='volume backup',
    service='block-storage',
    path='/backups',
    key='backup',
)
