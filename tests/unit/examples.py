"""Templates that tests in several packages share."""

from tests.cloud import templates as t


def booted_with_volume(**mapping):
    disk = {'volume_id': t.ref('volume'), 'boot_index': -1, **mapping}
    server = t.server(block_device_mapping_v2=[disk])
    return {'volume': t.volume(), 'server': server}


def one_server(user_data, *networks, **more):
    more |= {'networks': list(networks)} if networks else {}
    return {'server': t.server(user_data=user_data, **more)}


def with_a_port(user_data, *networks, **more):
    port = {'port': t.resource('OS::Neutron::Port', network='shared')}
    networks = *networks, {'port': t.ref('port')}
    return port | one_server(user_data, *networks, **more)
