"""What a user does to the cloud without Heat."""

import contextlib
import json
import re

from tests.cloud.api import ApiError
from tests.explore.simulation import inventory
from tests.explore.simulation.clock import clock

# Where each kind of object is, that a user may make, change or delete.
_PLACES = {
    'floatingip': ('neutron', '/floatingips'),
    'keypair': ('nova', '/os-keypairs'),
    'listener': ('octavia', '/listeners'),
    'loadbalancer': ('octavia', '/loadbalancers'),
    'network': ('neutron', '/networks'),
    'pool': ('octavia', '/pools'),
    'port': ('neutron', '/ports'),
    'router': ('neutron', '/routers'),
    'security_group': ('neutron', '/security-groups'),
    'security_group_rule': ('neutron', '/security-group-rules'),
    'server': ('nova', '/servers'),
    'server_group': ('nova', '/os-server-groups'),
    'subnet': ('neutron', '/subnets'),
    'subnetpool': ('neutron', '/subnetpools'),
    'trunk': ('neutron', '/trunks'),
    'volume': ('cinder', '/volumes'),
}
_OWN_FIELDS = 'name', 'description', 'metadata', 'size', 'flavor', 'image'


def _fingerprint(held):
    fields = {key: held.fields.get(key) for key in _OWN_FIELDS}
    return json.dumps([fields, held.content, held.is_going], sort_keys=True)


class ByHand:
    """``own`` has the user's and other stacks' objects, for rule 2."""

    def __init__(self, me):
        self._me, self._cloud = me, me.cloud
        self.own = {}  # as it was made, by ID
        self.attachments = set()
        self.deleted = set()  # the IDs of the stack's objects that were
        self.changed = set()  # and of those that were changed
        self.broken = set()  # objects that are not as Heat has left them
        self.twins = set()  # early, exact copies with a generated name

    def _held(self):
        return inventory.take(self._cloud, self._me.id)

    def claim(self, *ids):
        held = self._held()
        for key in inventory.with_parts(ids, held) & held.keys():
            self.own[key] = held[key].kind, _fingerprint(held[key])
            self.own[key] += (held[key].parents,)

    def harm(self):
        """Yield each own object that is not as it was, and forget it."""
        held = self._held()
        for key, (kind, fingerprint, parents) in list(self.own.items()):
            if key in held and _fingerprint(held[key]) == fingerprint:
                continue
            del self.own[key]
            if key in held:
                yield key, kind, 'was changed'
            elif parents <= held.keys():  # or it has gone with its parent
                yield key, kind, 'was deleted'
        for pair in self.attachments - inventory.attachments(self._cloud):
            self.attachments.remove(pair)
            if set(pair) <= held.keys():
                yield pair[0], 'volume', 'was detached'

    def act(self, line, object_id, is_held):
        """``object_id`` is of the line's target, which a resource may hold."""
        self._me.api = self._me.log_in()
        action = line['do'].removesuffix(' by hand').replace(' ', '_')
        target = self._held().get(object_id)
        with contextlib.suppress(ApiError):
            if action == 'make_lookalike':
                self._make_lookalike(line)
            elif target and target.kind in _PLACES and not target.is_going:
                getattr(self, f'_{action}')(object_id, target)
                self.changed.add(object_id)
                if action in ('attach', 'rename') and not is_held:
                    self.claim(object_id)  # it has been taken back

    def _make(self, kind, fields):
        stacks = self._held().keys() - self.own.keys()
        made = self._me.api.post(*_PLACES[kind], **{kind: fields})
        key = made['name' if kind == 'keypair' else 'id']
        self.claim(key)
        for each in stacks:  # such as a port that a server is made on
            self.own.pop(each, None)
        clock.sleep(3)
        return key

    def _make_lookalike(self, line):
        """Make what Heat last asked for, as well as a user can know it."""
        for call in self._me.calls(r'\w+ POST')[::-1]:
            kind, fields = next(iter(json.loads(call.body).items()))
            is_meant = (
                call.fault if line['of'] not in _PLACES else kind == line['of']
            )
            if is_meant and kind in _PLACES:
                break
        else:
            return
        if given := fields.get('description'):
            fields['description'] = re.sub(' ?heat_fixes:.*', '', given)
        (fields.get('metadata') or {}).pop('heat_fixes_resource', None)
        if line.get('differs') and kind == 'server':
            flavors = self._cloud.nova.find('flavor')
            ids = {each['id'] for each in flavors} - {fields['flavorRef']}
            fields['flavorRef'] = min(ids)
        key = self._make(kind, fields)
        is_exact = not (line.get('differs') and kind == 'server')
        is_generated = fields.get('name', '').startswith('stack-')
        if (
            is_exact
            and is_generated
            and kind != 'volume'
            and 'wait' not in line
        ):
            self.twins.add(key)

    def _attach(self, object_id, target):
        """Give a server a disk of the user's, or a volume a server."""
        if target.kind == 'server':
            pair = self._make('volume', {'size': 1, 'name': 'mine'}), object_id
        else:
            pair = object_id, self._me.new_server()
            self.claim(pair[1])
        path = f'/servers/{pair[1]}/os-volume_attachments'
        self._me.api.post('nova', path, volumeAttachment={'volumeId': pair[0]})
        self.attachments.add(pair)
        clock.sleep(3)

    def _rename(self, object_id, target):
        service, path = _PLACES[target.kind]
        change = {target.kind: {'name': 'keep me'}}
        self._me.api.put(service, f'{path}/{object_id}', **change)

    def _break(self, object_id, target):
        """Not the user's act: the server's host fails."""
        for server in self._cloud.nova.find('server', id=object_id):
            self.broken.add(object_id)
            server.update({'status': 'ERROR', 'OS-EXT-STS:vm_state': 'error'})

    def _shelve(self, object_id, target):
        if target.kind == 'server':
            path = f'/servers/{object_id}/action'
            self._me.api.post('nova', path, shelve=None)
            self.broken.add(object_id)
            clock.sleep(3)

    def _reserve(self, object_id, target):
        """Not the user's act: Cinder keeps a volume for a deleted server."""
        if target.fields.get('status') == 'available':
            server_id = self._me.new_server()
            self._me.delete_server(server_id)
            self._cloud.cinder.states[object_id].orphan(server_id, 'reserved')
            self.broken.add(object_id)

    def _delete(self, object_id, target):
        service, path = _PLACES[target.kind]
        before = self._held()
        if target.fields.get('device_owner') == 'network:router_interface':
            router = f'/routers/{target.fields["device_id"]}'
            path = f'{router}/remove_router_interface'
            self._me.api.put(service, path, port_id=object_id)
            return
        cascade = '?cascade=true' * (target.kind == 'loadbalancer')
        self._me.api.delete(service, f'{path}/{object_id}{cascade}')
        mapped = target.fields.get('os-extended-volumes:volumes_attached', ())
        self.deleted |= inventory.with_parts([object_id], before)
        self.deleted |= {x['id'] for x in mapped if x['delete_on_termination']}
        if cascade:
            self.deleted |= {k for k in before if object_id in str(before[k])}
            self.deleted = inventory.with_parts(self.deleted, before)
        for key in self.deleted:
            self.own.pop(key, None)

    def clear_away(self, ids):
        """Clear a delete's way, as its reason tells a user to."""
        self._me.api = self._me.log_in()
        for server in self._cloud.nova.find('server', status='SUSPENDED'):
            self._me.act(server['id'], 'resume', 'ACTIVE')
        for _ in range(3):
            for key, held in self._held().items():
                if key in ids and held.kind in _PLACES:
                    with contextlib.suppress(ApiError):
                        self._delete(key, held)
            clock.sleep(5)
