"""Nova: servers, what is attached to them, key pairs and server groups."""

import re
import uuid

from tests.fake import cinder
from tests.fake.server_actions import STATE, TASK, ServerActions
from tests.fake.service import Refusal, Service, fill, route, timestamp


class Nova(ServerActions, Service):
    prefix = r'/v2\.1'
    kinds = {
        f'{kind}s': kind
        for kind in ('flavor', 'keypair', 'server', 'server_group')
    }
    created = 200
    error = staticmethod(cinder.wrapped_error)

    def __init__(self, cloud):
        super().__init__(cloud)
        self.add('flavor', name='tiny', vcpus=1, ram=16, disk=1)
        self.actions = []  # which outlive their server, newest first
        self.guest_refusals = {}  # of detaches, by server
        self.boots_end_in = 'ACTIVE'  # or ERROR, or BUILD for never
        self.deletes_softly = False
        self.forgets_cinder = False  # when it deletes a server
        self.is_cell_down = False  # for lists
        self.snapshot_seconds, self.unplug_seconds = 2, 1
        self.rebuilt = []  # the servers whose disks have been erased
        self._own_ports = set()
        self._confirming = set()  # the servers whose resize is ending
        self.mappings = {}  # what a boot asked for, by server and volume

    def matches(self, item, key, wanted):
        if key == 'name':
            return re.search(wanted, item['name'])
        return super().matches(item, key, wanted)

    @route('GET ')
    def version(self, request):
        version = {'id': 'v2.1', 'min_version': '2.1', 'version': '2.96'}
        return 200, {'version': {**version, 'status': 'CURRENT'}}

    @route('GET /limits')
    def limits(self, request):
        absolute = {'maxServerMeta': 128, 'maxPersonality': 5}
        return 200, {'limits': {'absolute': absolute, 'rate': []}}

    def creating_flavor(self, request, flavor):
        flavor['project_id'] = None  # it is public

    def flavor(self, request, flavor_id):
        name = self.get(request, 'flavor', flavor_id)['name']
        return {'id': flavor_id, 'original_name': name}

    def creating_server_group(self, request, group):
        group.update(user_id=request.user, members=[])
        del group['created_at'], group['updated_at']

    def _key_owner(self, request, given):
        owner = given.get('user_id', request.user)
        if owner != request.user and not request.admin:
            raise Refusal(403, 'Policy does not allow that.')
        return owner

    @route('POST /os-keypairs')
    def add_keypair(self, request):
        given = request.body['keypair']
        key = {
            'name': given['name'],
            'user_id': self._key_owner(request, given),
        }
        if self.find('keypair', **key):
            raise Refusal(409, f'Key pair {given["name"]} already exists.')
        secret = uuid.uuid4().hex
        key['public_key'] = given.get('public_key') or secret[::-1]
        key['fingerprint'] = secret[:8]
        self.add('keypair', request.project, created_at=timestamp(), **key)
        made = {} if given.get('public_key') else {'private_key': secret}
        return 201, {'keypair': key | made}

    @route(r'(?:GET|DELETE) /os-keypairs(?:/{})?')
    def serve_keypairs(self, request, name):
        owner = self._key_owner(request, request.query)
        if name is None:
            pairs = self.find('keypair', user_id=owner)
            return 200, {'keypairs': [{'keypair': pair} for pair in pairs]}
        for pair in self.find('keypair', user_id=owner, name=name):
            if request.method == 'GET':
                return 200, {'keypair': pair}
            self.remove('keypair', pair)
            return (204,)
        raise Refusal(404, f'Keypair {name} not found')

    @route('POST /servers')
    def boot(self, request):
        server = self.create(request, 'server', request.body['server'])
        return 202, {'server': {'id': server['id'], 'links': []}}

    def creating_server(self, request, server):
        if server.get('availability_zone', 'nova') != 'nova':
            raise Refusal(400, 'The requested availability zone is not there')
        server.update(user_id=request.user, created=server.pop('created_at'))
        server['updated'] = server.pop('updated_at')
        fill(server, description=None, metadata={}, locked=False)
        server.update({'status': 'BUILD', STATE: 'building', TASK: None})
        server['flavor'] = self.flavor(request, server['flavorRef'])
        server['image'] = server['imageRef'] and {'id': server['imageRef']}
        networks = server.pop('networks', 'none')
        if self.boots_end_in != 'ACTIVE':  # it reaches no host
            networks = 'none'
            server['fault'] = {'code': 500, 'message': 'No valid host'}
        networks = () if isinstance(networks, str) else networks
        self._check_free(request, networks, server)
        for each in networks:
            port = self._plug(
                request, server, each.get('port'), each.get('uuid')
            )
            if address := each.get('fixed_ip'):
                port['fixed_ips'][0]['ip_address'] = address
        self.cloud.erase(server['id'])
        for each in server.pop('block_device_mapping_v2', ()):
            destination = each.get('destination_type')
            if (each['source_type'], destination) == ('image', 'volume'):
                made = self.cloud.cinder.add_volume(request.project)
                made['made_for'] = server['id']
                made['goes_with_server'] = each.get('delete_on_termination')
                each.update(source_type='volume', uuid=made['id'])
            if each['source_type'] == 'volume':
                self._attach(request, server, each['uuid'], False)
                is_root = str(each.get('boot_index')) == '0'
                self.mappings[server['id'], each['uuid']] = {
                    'device': '/dev/vda' if is_root else '/dev/vdb',
                    'delete_on_termination': each.get('delete_on_termination'),
                }
        self._record(server, 'create', request.id)
        ending = self.boots_end_in
        if ending != 'BUILD':
            self.clock.after(
                2, server.update, {'status': ending, STATE: ending.lower()}
            )

    def _check_free(self, request, networks, server):
        neutron = self.cloud.neutron
        for each in networks:
            if neutron.is_taken(each.get('uuid'), each.get('fixed_ip')):
                raise Refusal(400, 'The fixed IP address is already in use.')
            if any(
                p['device_id']
                for p in neutron.find('port', id=each.get('port'))
            ):
                raise Refusal(409, f'Port {each["port"]} is still in use.')
        for each in server.get('block_device_mapping_v2', ()):
            if each['source_type'] == 'volume':
                state = self._state(request, each['uuid'])
                if state.status != 'available' and not state.multiattach:
                    raise Refusal(400, 'Invalid volume: it is not available')

    def listing(self, request, kind, **within):
        if 'all_tenants' in request.query and not request.admin:
            raise Refusal(403, 'Policy does not allow that.')
        listed = super().listing(request, kind, **within)
        if kind != 'server' or not self.is_cell_down:
            return listed
        version = request.headers.get('OpenStack-API-Version')
        shows_gaps = version == 'compute 2.69' and not request.query
        gaps = [{'id': each['id'], 'status': 'UNKNOWN'} for each in listed]
        return gaps if shows_gaps else []

    def showing_server(self, server):
        flag = 'delete_on_termination'
        attached = [
            {'id': key, flag: bool(self._mapping(server['id'], key).get(flag))}
            for key in self._volumes(server)
        ]
        addresses = [
            {
                'addr': each['ip_address'],
                'version': 4,
                'OS-EXT-IPS:type': 'fixed',
                'OS-EXT-IPS-MAC:mac_addr': port['mac_address'],
            }
            for port in self._ports(server)
            for each in port['fixed_ips']
        ]
        return {
            'os-extended-volumes:volumes_attached': attached,
            'addresses': {'all': addresses} if addresses else {},
        }

    def deleting_server(self, request, server, force=False):
        # Nova reads these as it accepts the request.
        doomed = {
            key
            for key in self._volumes(server)
            if self._mapping(server['id'], key).get('delete_on_termination')
        }

        def end():
            for port in self._ports(server):
                self._unplug(port, server['id'])
            for key, state in self._volumes(server).items():
                state.finish()
                state.lose_server(server['id'])
                if self.forgets_cinder:
                    state.orphan(server['id'])
                self.cloud.cinder.touch_volume(key)
                if key in doomed and state.status == 'available':
                    state.start_delete(False)
                    self.cloud.cinder.work_on(key)
            self.remove('server', server)

        if server['locked']:
            raise Refusal(409, f'Instance {server["id"]} is locked')
        if self.deletes_softly and not force:
            server.update({'status': 'SOFT_DELETED', STATE: 'soft-delete'})
            return True
        server[TASK] = 'deleting'
        self._record(server, 'delete', request.id)
        self.clock.after(2, end)
        return True

    # Instance actions.

    def _record(self, server, action, request_id, results=()):
        entry = {
            'instance_uuid': server['id'],
            'project_id': server['project_id'],
            'action': action,
            'message': None,
            'request_id': request_id,
        }
        self.actions.insert(0, (entry, self.clock.now, results))

    def _actions(self, request, server_id):
        for entry, at, results in self.actions:
            if entry['instance_uuid'] == server_id and self.is_visible(
                request, entry
            ):
                result = dict(results).get(entry['request_id'], 'Success')
                yield {
                    **entry,
                    'start_time': self.now(self.clock.now - at),
                    'events': [
                        {
                            'event': 'e',
                            'result': None if result == 'Running' else result,
                        }
                    ],
                }

    @route('GET /servers/{}/os-instance-actions')
    def list_actions(self, request, server_id):
        if actions := list(self._actions(request, server_id)):
            return 200, {'instanceActions': actions}
        raise Refusal(404, f'Instance {server_id} could not be found.')

    @route('GET /servers/{}/os-instance-actions/{}')
    def show_action(self, request, server_id, request_id):
        for action in self._actions(request, server_id):
            if action['request_id'] == request_id:
                return 200, {'instanceAction': action}
        raise Refusal(404, f'Action {request_id} not found')

    # Interfaces.

    def _ports(self, server):
        return self.cloud.neutron.find('port', device_id=server['id'])

    def _plug(self, request, server, port_id, network_id, fixed_ips=None):
        neutron = self.cloud.neutron
        if port_id:
            port = neutron.get(request, 'port', port_id)
        else:
            (shared,) = neutron.find('network', name='shared')
            fields = {'network_id': network_id or shared['id']}
            if fixed_ips:
                fields['fixed_ips'] = fixed_ips
            port = neutron.create(request, 'port', fields)
            self._own_ports.add(port['id'])
        if port['device_id']:
            raise Refusal(409, f'Port {port_id} is still in use.')
        port.update(device_id=server['id'], device_owner='compute:nova')
        return port

    def _unplug(self, port, server_id):
        if port['device_id'] != server_id:
            return
        port.update(device_id='', device_owner='')
        self.cloud.neutron.touch(port)
        if port['id'] in self._own_ports:
            self.cloud.neutron.remove('port', port)

    @route('GET /servers/{}/os-interface')
    def interfaces(self, request, server_id):
        ports = self._ports(self.get(request, 'server', server_id))
        return 200, {'interfaceAttachments': list(map(_interface, ports))}

    @route('POST /servers/{}/os-interface')
    def attach_interface(self, request, server_id):
        server = self.get(request, 'server', server_id)
        _check_ports_can_move(server)
        given = request.body['interfaceAttachment']
        ends = given.get('port_id'), given.get('net_id')
        port = self._plug(request, server, *ends, given.get('fixed_ips'))
        return 200, {'interfaceAttachment': _interface(port)}

    @route('GET /servers/{}/os-interface/{}')
    def interface(self, request, server_id, port_id):
        self.get(request, 'server', server_id)
        neutron = self.cloud.neutron
        port = neutron.get(request, 'port', port_id, device_id=server_id)
        return 200, {'interfaceAttachment': _interface(port)}

    @route('DELETE /servers/{}/os-interface/{}')
    def detach_interface(self, request, server_id, port_id):
        server = self.get(request, 'server', server_id)
        _check_ports_can_move(server)
        neutron = self.cloud.neutron
        port = neutron.get(request, 'port', port_id, device_id=server_id)
        running = {request.id: None}
        self._record(server, 'detach_interface', request.id, running)
        self.clock.after(self.unplug_seconds, running.clear)
        self.clock.after(self.unplug_seconds, self._unplug, port, server_id)
        return (202,)

    # Volume attachments.

    def _volumes(self, server):
        states = self.cloud.cinder.states.items()
        return {
            k: state for k, state in states if server['id'] in state.in_nova
        }

    def _started(self, request, server, volume_id, action):
        results = self.cloud.cinder.states[volume_id].results
        self._record(server, action, request.id, results)
        self.cloud.cinder.work_on(volume_id)
        self.cloud.cinder.touch_volume(volume_id)

    def _state(self, request, volume_id):
        self.cloud.cinder.get(request, 'volume', volume_id)
        return self.cloud.cinder.states[volume_id]

    def _attach(self, request, server, volume_id, refuses):
        state = self._state(request, volume_id)
        booting = server['status'] == 'BUILD'
        request.id = state.start_attach(server['id'], refuses, booting)
        self._started(request, server, volume_id, 'attach_volume')

    @route('POST /servers/{}/os-volume_attachments')
    def attach_volume(self, request, server_id):
        server = self.get(request, 'server', server_id)
        volume_id = request.body['volumeAttachment']['volumeId']
        self._attach(request, server, volume_id, _refuses(server))
        return self.show_volume(request, server_id, volume_id)

    @route('GET /servers/{}/os-volume_attachments')
    def list_volumes(self, request, server_id):
        attached = self._volumes(self.get(request, 'server', server_id))
        listed = [self._mapping(server_id, key) for key in attached]
        return 200, {'volumeAttachments': listed}

    @route('GET /servers/{}/os-volume_attachments/{}')
    def show_volume(self, request, server_id, volume_id):
        server = self.get(request, 'server', server_id)
        if volume_id not in self._volumes(server):
            raise Refusal(404, f'Volume {volume_id} is not attached.')
        return 200, {'volumeAttachment': self._mapping(server_id, volume_id)}

    @route('PUT /servers/{}/os-volume_attachments/{}')
    def change_volume(self, request, server_id, volume_id):
        self.show_volume(request, server_id, volume_id)
        given = request.body['volumeAttachment']
        self.mappings.setdefault((server_id, volume_id), {}).update(given)
        return (202,)

    def _mapping(self, server_id, volume_id):
        return {
            'device': '/dev/vdb',
            'id': volume_id,
            'volumeId': volume_id,
            'serverId': server_id,
        } | self.mappings.get((server_id, volume_id), {})

    @route('DELETE /servers/{}/os-volume_attachments/{}')
    def detach_volume(self, request, server_id, volume_id):
        server = self.get(request, 'server', server_id)
        state = self._state(request, volume_id)
        request.id = state.start_detach(server_id, _refuses(server))
        if self.guest_refusals.get(server_id):
            self.guest_refusals[server_id] -= 1
            state.guest_refusals += 1
        self._started(request, server, volume_id, 'detach_volume')
        return (202,)


def _refuses(server):
    return server['locked'] or server[TASK] or server[STATE] != 'active'


def _check_ports_can_move(server):
    if server['locked']:
        raise Refusal(409, f'Instance {server["id"]} is locked')
    if _refuses(server):
        raise Refusal(409, 'Cannot move an interface in this state.')


def _interface(port):
    return {
        'port_id': port['id'],
        'net_id': port['network_id'],
        'mac_addr': port['mac_address'],
        'fixed_ips': port['fixed_ips'],
    }
