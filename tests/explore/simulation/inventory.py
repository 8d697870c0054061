"""What the cloud holds for the user's project, read from the fake itself."""

import typing

_GOING = 'deleting', 'PENDING_DELETE'
# The fields that name what an object is a part of, and goes with.
_PARENTS = {
    'healthmonitor': ['pool_id'],
    'l7policy': ['listener_id'],
    'member': ['pool_id'],
    'port': ['device_id'],
    'rule': ['l7policy_id'],
    'security_group_rule': ['security_group_id', 'remote_group_id'],
    'subnet': ['network_id'],
    'volume': ['made_for'],
}


class Held(typing.NamedTuple):
    kind: str
    fields: dict
    content: str  # the token of its data, if it has a disk

    @property
    def parents(self):
        named = map(self.fields.get, _PARENTS.get(self.kind, ()))
        return set(filter(None, named))

    @property
    def is_going(self):
        states = 'status', 'provisioning_status', 'OS-EXT-STS:task_state'
        return any(self.fields.get(key) in _GOING for key in states)


def take(cloud, project_id):
    """Each object by its ID, which for a key pair is its name."""
    found = {}
    for name in ('cinder', 'glance', 'neutron', 'nova', 'octavia'):
        service = getattr(cloud, name)
        for kind in service.objects:
            for item in service.find(kind, project_id=project_id):
                key = item['name' if kind == 'keypair' else 'id']
                fields = item | service.show(kind, item)
                found[key] = Held(kind, fields, cloud.contents.get(key))
    return found


def identities(cloud):
    """What Heat has made in Keystone for its own use, by ID."""
    keystone = cloud.keystone
    return {
        item['id']: Held(kind, item, None)
        for kind, items in (
            ('trust', keystone.find('trust')),
            ('project', keystone.find('project', domain_id='heat')),
            ('user', keystone.find('user', domain_id='heat')),
        )
        for item in items
    }


def attachments(cloud):
    """Each pair of a volume and a server that Nova or Cinder has."""
    return {
        (volume_id, server_id)
        for volume_id, state in cloud.cinder.states.items()
        for server_id in {*state.in_cinder, *state.in_nova}
    }


def with_parts(ids, held):
    """These objects, and all that is a part of them."""
    ids = set(ids)
    while more := {k for k, v in held.items() if v.parents & ids} - ids:
        ids |= more
    return ids
