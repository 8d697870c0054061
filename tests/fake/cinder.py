"""Cinder: volumes, their attachments, snapshots and backups."""

import uuid

from tests.fake.service import Refusal, Service, fill, route
from tests.fake.volume import GONE, VolumeState

# No back end has the type "nowhere".
TYPE_IDS = {
    name: str(uuid.UUID(int=number))
    for number, name in enumerate(
        ('default', 'gold', 'multiattach', 'nowhere')
    )
}
NO_BACK_END = 'Could not find any available weighted backend.'


def _type_name(given):
    return next(name for name, key in TYPE_IDS.items() if given in (name, key))


def wrapped_error(status, message):
    """Nova's errors have this shape too."""
    names = {400: 'badRequest', 404: 'itemNotFound', 409: 'conflictingRequest'}
    fault = {'code': status, 'message': message}
    return {names.get(status, 'computeFault'): fault}


class Cinder(Service):
    prefix = '(/v3(/[^/]+)?)?'
    kinds = {'backups': 'backup', 'snapshots': 'snapshot', 'volumes': 'volume'}
    created = deleted = 202
    error = staticmethod(wrapped_error)

    def __init__(self, cloud):
        super().__init__(cloud)
        self.states = {}  # by volume
        self.messages = []  # the newest first
        self.free_gigabytes = 1000

    @route('GET ')
    def versions(self, request):
        version = {'id': 'v3.0', 'min_version': '3.0', 'version': '3.70'}
        return 200, {'versions': [{**version, 'status': 'CURRENT'}]}

    @route('GET /types')
    def types(self, request):
        listed = [{'id': key, 'name': name} for name, key in TYPE_IDS.items()]
        return 200, {'volume_types': listed}

    @route('GET /types/{}')
    def show_type(self, request, key):
        return 200, {'volume_type': {'id': key, 'name': _type_name(key)}}

    @route('GET /messages')
    def list_messages(self, request):
        wanted = request.query['resource_uuid']
        about = [x for x in self.messages if x['resource_uuid'] == wanted]
        return 200, {'messages': about[: int(request.query['limit'])]}

    def tell(self, object_id, text):
        """Store a user message."""
        about = {'resource_uuid': object_id, 'created_at': self.now()}
        self.messages.insert(0, about | {'user_message': text})

    def add_volume(self, project, name='', size=1):
        """Store a volume that a service makes, and that is ready at once."""
        volume = self.add('volume', project, name=name, size=size, metadata={})
        volume['volume_type'] = 'default'
        self.states[volume['id']] = VolumeState()
        self.cloud.erase(volume['id'])
        return volume

    def touch_volume(self, volume_id):
        for volume in self.find('volume', id=volume_id):
            self.touch(volume)

    def work_on(self, volume_id):
        """Take a step of the volume's jobs each second, until they end."""
        state = self.states[volume_id]

        def step():
            state.advance()
            if state.status == GONE:
                self.objects['volume'].pop(volume_id, None)
            elif state.jobs:
                self.clock.after(1, step)

        if len(state.jobs) == 1:
            self.clock.after(1, step)

    def _pass_through(self, volume, status, in_use_too=False, **changes):
        state = self.states[volume['id']]
        before = state.status
        if before not in ['available'] + ['in-use'] * in_use_too:
            raise Refusal(400, 'Invalid volume: status must be available')

        def end():
            if state.status == status:
                state.status = before
            volume.update(changes)

        state.status = status
        self.clock.after(2, end)

    def creating_volume(self, request, volume):
        if volume['size'] > 1000:
            raise Refusal(413, 'VolumeSizeExceedsAvailableQuota')
        volume['name'] = volume['name'].strip()
        volume['user_id'] = request.user
        fill(volume, metadata={}, description=None, bootable='false')
        kind = volume['volume_type'] = _type_name(
            volume.get('volume_type', 'default')
        )
        state = self.states[volume['id']] = VolumeState(kind == 'multiattach')
        self._pass_through(volume, 'creating')
        if kind == 'nowhere':
            text = f'schedule allocate volume:{NO_BACK_END}'
            self.clock.after(1, self.tell, volume['id'], text)
            self.clock.after(1, setattr, state, 'status', 'error')
        self.cloud.erase(volume['id'])

    def showing_volume(self, volume):
        state = self.states[volume['id']]
        attachments = [
            {
                'id': volume['id'],
                'attachment_id': f'{volume["id"]}_{server_id}',
                'server_id': server_id,
                'device': '/dev/vdb',
            }
            for server_id, status in state.in_cinder.items()
            if status == 'attached'
        ]
        return {
            'status': state.status,
            'multiattach': state.multiattach,
            'attachments': attachments,
        }

    def deleting_volume(self, request, volume):
        snapshots = self.find('snapshot', volume_id=volume['id'])
        self.states[volume['id']].start_delete(bool(snapshots))
        self.work_on(volume['id'])
        return True

    @route('POST /volumes/{}/action')
    def act(self, request, volume_id):
        volume = self.get(request, 'volume', volume_id)
        ((action, given),) = request.body.items()
        if action == 'os-extend':
            if given['new_size'] <= volume['size']:
                raise Refusal(400, 'New size must be greater than the current')
            if given['new_size'] > 1000:
                raise Refusal(413, 'VolumeSizeExceedsAvailableQuota')
            size = given['new_size']
            if size > self.free_gigabytes:
                size, text = volume['size'], f'extend volume:{NO_BACK_END}'
                self.clock.after(2.5, self.tell, volume_id, text)
            self._pass_through(volume, 'extending', True, size=size)
        elif action == 'os-retype':
            kind = _type_name(given['new_type'])
            if kind == volume['volume_type']:
                raise Refusal(400, 'The requested type has to be different')
            kind = volume['volume_type'] if kind == 'nowhere' else kind
            self._pass_through(volume, 'retyping', True, volume_type=kind)
        elif action == 'os-update_readonly_flag':
            if self.states[volume_id].status != 'available':
                raise Refusal(400, 'Invalid volume: status must be available')
            volume['metadata']['readonly'] = str(given['readonly'])
        else:
            raise NotImplementedError(action)
        return (202,)

    @route('(?:POST|PUT) /volumes/{}/metadata')
    def set_metadata(self, request, volume_id):
        metadata = self.get(request, 'volume', volume_id)['metadata']
        if request.method == 'PUT':
            for key in metadata.keys() - {'readonly'}:  # which is an admin's
                del metadata[key]
        metadata.update(request.body['metadata'])
        return 200, {'metadata': metadata}

    @route('DELETE /volumes/{}/metadata/{}')
    def delete_metadata(self, request, volume_id, key):
        metadata = self.get(request, 'volume', volume_id)['metadata']
        if metadata.pop(key, None) is None:
            raise Refusal(404, f'Volume has no metadata with key {key}.')
        return (200,)

    @route('GET /attachments')
    def attachments(self, request):
        volume_id = request.query['volume_id']
        listed = [
            {'id': f'{key}_{server}', 'instance': server, 'volume_id': key}
            for key in self.objects['volume'].keys() & {volume_id}
            for server in self.states[key].in_cinder
            if self.objects['volume'][key]['project_id'] == request.project
            or (request.admin and 'all_tenants' in request.query)
        ]
        return 200, {'attachments': listed}

    @route('DELETE /attachments/{}_{}')
    def delete_attachment(self, request, volume_id, server_id):
        self.get(request, 'volume', volume_id)
        self.states[volume_id].drop_attachment(server_id)
        return 200, {'attachments': []}

    def creating_snapshot(self, request, copy):
        volume = self.get(request, 'volume', copy['volume_id'])
        copy.update(status='creating', size=volume['size'])
        self.clock.after(2, copy.update, {'status': 'available'})
        self.clock.after(2, self.cloud.copy, volume['id'], copy['id'])

    def creating_backup(self, request, backup):
        volume = self.get(request, 'volume', backup.get('volume_id'))
        self._pass_through(volume, 'backing-up', backup.get('force', False))
        self.creating_snapshot(request, backup)

    def deleting_backup(self, request, backup):
        if backup['status'] == 'creating':
            raise Refusal(400, 'Backup status must be available or error')

    @route('POST /backups/{}/restore')
    def restore(self, request, backup_id):
        backup = self.get(request, 'backup', backup_id)
        given = request.body['restore']
        if given.get('volume_id'):
            volume = self.get(request, 'volume', given['volume_id'])
        else:
            name = given.get('name') or f'restore_backup_{backup_id}'
            volume = self.add_volume(request.project, name, backup['size'])
        metadata = {**volume['metadata'], 'src_backup_id': backup_id}
        self._pass_through(volume, 'restoring-backup', metadata=metadata)
        self.cloud.copy(backup_id, volume['id'])
        restore = {'backup_id': backup_id, 'volume_id': volume['id']}
        return 202, {'restore': restore}
