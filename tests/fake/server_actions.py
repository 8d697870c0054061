"""What Nova does to a server that stands: resize, rebuild, suspend, copy."""

from tests.fake.service import Refusal, route

STATE, TASK = 'OS-EXT-STS:vm_state', 'OS-EXT-STS:task_state'
_SECONDS = 2
_STATUSES = {
    'active': 'ACTIVE',
    'resized': 'VERIFY_RESIZE',
    'shelved_offloaded': 'SHELVED_OFFLOADED',
    'suspended': 'SUSPENDED',
}


class ServerActions:
    """A part of the fake Nova. Each action is a method ``on_ACTION``."""

    @route('POST /servers/{}/action')
    def act(self, request, server_id):
        server = self.get(request, 'server', server_id)
        ((action, given),) = request.body.items()
        reply = getattr(self, f'on_{action.lower()}')(request, server, given)
        if action != 'forceDelete':
            self._record(server, action, request.id)
        return reply or (202,)

    def _begin(self, server, states, task, status, ending):
        """Start a task, which the server must be ready for."""
        if server['locked'] or server[TASK] or server[STATE] not in states:
            why = f'task_state {server[TASK]}, vm_state {server[STATE]}'
            raise Refusal(409, f'Cannot begin {task} while it is in {why}')

        def end():
            if server[TASK] == task:
                server.update({**ending, TASK: None})
                server['status'] = _STATUSES[server[STATE]]
                self.touch(server)

        server.update({TASK: task, 'status': status})
        self.clock.after(_SECONDS, end)

    def on_forcedelete(self, request, server, given):
        self.deleting_server(request, server, force=True)

    def on_lock(self, request, server, given):
        server['locked'] = True

    def on_unlock(self, request, server, given):
        server['locked'] = False

    def on_suspend(self, request, server, given):
        ending = {STATE: 'suspended'}
        self._begin(server, ['active'], 'suspending', 'ACTIVE', ending)

    def on_resume(self, request, server, given):
        ending = {STATE: 'active'}
        self._begin(server, ['suspended'], 'resuming', 'SUSPENDED', ending)

    def on_shelve(self, request, server, given):
        ending = {STATE: 'shelved_offloaded'}
        self._begin(server, ['active'], 'shelving', 'ACTIVE', ending)

    def on_unshelve(self, request, server, given):
        states, ending = ['shelved_offloaded'], {STATE: 'active'}
        self._begin(server, states, 'unshelving', server['status'], ending)

    def on_resize(self, request, server, given):
        flavor = self.flavor(request, given['flavorRef'])
        if flavor == server['flavor'] and server['status'] == 'ACTIVE':
            raise Refusal(400, 'When resizing, instances must change flavor!')
        ending = {STATE: 'resized', 'flavor': flavor}
        self._begin(server, ['active'], 'resize_prep', 'RESIZE', ending)

    def on_confirmresize(self, request, server, given):
        if server[STATE] != 'resized':
            raise Refusal(409, f'Cannot confirmResize in {server[STATE]}')
        if server['id'] in self._confirming:
            raise Refusal(400, 'Instance has not been resized.')

        def end():
            self._confirming.remove(server['id'])
            server.update({STATE: 'active', 'status': 'ACTIVE'})

        self._confirming.add(server['id'])
        self.clock.after(_SECONDS, end)
        return (204,)

    def on_rebuild(self, request, server, given):
        states, ending = ['active', 'error'], {STATE: 'active'}
        self._begin(server, states, 'rebuilding', 'REBUILD', ending)
        self.rebuilt.append(server['id'])
        self.cloud.erase(server['id'])
        for volume_id in self._volumes(server):
            if self._mapping(server['id'], volume_id)['device'] == '/dev/vda':
                self.cloud.erase(volume_id)
        if server['image']:
            server['image'] = {'id': given['imageRef']}
        return 202, {'server': self.show('server', server)}

    def on_createimage(self, request, server, given):
        if server[TASK] or server[STATE] in ('building', 'error'):
            raise Refusal(409, 'Cannot createImage in this state.')
        image = self.cloud.glance.add(
            'image', request.project, name=given['name'], status='queued'
        )

        def end():
            if server[TASK] == 'image_snapshot':
                image['status'], server[TASK] = 'active', None
                self.cloud.copy(server['id'], image['id'])

        server[TASK] = 'image_snapshot'
        self.clock.after(self.snapshot_seconds, end)
        return 202, {'image_id': image['id']}

    @route('POST /servers/{}/metadata')
    def set_metadata(self, request, server_id):
        metadata = self.get(request, 'server', server_id)['metadata']
        metadata.update(request.body['metadata'])
        return 200, {'metadata': metadata}

    @route('DELETE /servers/{}/metadata/{}')
    def delete_metadata(self, request, server_id, key):
        metadata = self.get(request, 'server', server_id)['metadata']
        if metadata.pop(key, None) is None:
            raise Refusal(404, 'Metadata item was not found')
        return (204,)
