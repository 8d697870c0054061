"""Compares what the services hold for a project with what its stacks say."""

import re

# Where each type's objects are listed.
_LISTS = {
    'OS::Cinder::Volume': ('cinder', '/volumes/detail'),
    'OS::Neutron::FloatingIP': ('neutron', '/floatingips'),
    'OS::Neutron::Net': ('neutron', '/networks'),
    'OS::Neutron::Port': ('neutron', '/ports'),
    'OS::Neutron::Router': ('neutron', '/routers'),
    'OS::Neutron::SecurityGroup': ('neutron', '/security-groups'),
    'OS::Neutron::Subnet': ('neutron', '/subnets'),
    'OS::Neutron::Trunk': ('neutron', '/trunks'),
    'OS::Nova::KeyPair': ('nova', '/os-keypairs'),
    'OS::Nova::Server': ('nova', '/servers/detail'),
    'OS::Nova::ServerGroup': ('nova', '/os-server-groups'),
    'OS::Octavia::HealthMonitor': ('octavia', '/healthmonitors'),
    'OS::Octavia::L7Policy': ('octavia', '/l7policies'),
    'OS::Octavia::Listener': ('octavia', '/listeners'),
    'OS::Octavia::LoadBalancer': ('octavia', '/loadbalancers'),
    'OS::Octavia::Pool': ('octavia', '/pools'),
}


def inventory(me):
    """The project's objects by type and ID, but for the services' own."""
    found = {}
    for kind, (service, path) in _LISTS.items():
        query = f'?project_id={me.id}' * (service == 'neutron')
        for item in me.api.get(service, path + query):
            if 'keypair' in item:
                item = {'id': item['keypair']['name']}
            made_by_service = (
                item.get('device_owner', '').startswith('network:')
                or item.get('status') == 'DELETED'
                or item.get('name') == 'default'
            )
            if not made_by_service:
                found[kind, item['id']] = item
            for field, name in (
                ('members', 'PoolMember'),
                ('rules', 'L7Rule'),
            ):
                for child in (
                    item.get(field, ()) if service == 'octavia' else ()
                ):
                    found[f'OS::Octavia::{name}', child['id']] = child
    return found


def problems(me, *stacks):
    """Twins, leaks, missing objects and markers. None, if all is well."""
    held = inventory(me)
    resources = [each for stack in stacks for each in stack.resources()]
    claimed = {
        (each['resource_type'], each['physical_resource_id'])
        for each in resources
        if each['resource_type'] in _LISTS
        or each['resource_type'].endswith(('::PoolMember', '::L7Rule'))
    }
    # A server's own ports, of which it has one in these templates.
    servers = {key[1] for key in claimed}
    for key, item in held.items():
        if item.get('device_id') in servers and key not in claimed:
            claimed.add(key)
            servers.remove(item['device_id'])
    found = [f'missing: {key}' for key in claimed - held.keys()]
    found += [f'left or twin: {key}' for key in held.keys() - claimed]
    found += [
        f'marked: {key}'
        for key, item in held.items()
        if key in claimed and re.search('heat_fixes|heat-restore', str(item))
    ]
    found += [
        f'not attached: {each["physical_resource_id"]}'
        for each in resources
        if each['resource_type'] == 'OS::Cinder::VolumeAttachment'
        and not me.servers_of(each['physical_resource_id'])
    ]
    return found
