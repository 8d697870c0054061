"""The kinds of Nova's objects, and how to search for them."""

from __future__ import annotations

import re
from collections.abc import Iterator

from heat_fixes.kinds import neutron
from heat_fixes.kinds.kind import ApiObject, Cloud, IncompleteList, Kind

# The ``networks`` to give ``is_on`` if a request's networks are not known. No
# server that has a port matches this value.
UNKNOWN_NETWORKS = {'count': -1, 'ids': []}
# The states that a server leaves only if a user asks for that, each with the
# words of the "openstack server" command. A lock counts as such a state.
COMMAND_BY_STATE = {
    'error': 'reboot --hard',
    'locked': 'unlock',
    'rescued': 'unrescue',
    'resized': 'resize confirm',
    'shelved': 'unshelve',
    'shelved_offloaded': 'unshelve',
    'soft-delete': 'restore',
    'suspended': 'resume',
}


def _search_servers(
    cloud: Cloud, kind: Kind, match: ApiObject
) -> Iterator[ApiObject]:
    """Yield the servers that may have the name in ``match``.

    Nova reads a name filter as a regular expression, in the dialect of its
    database. The filter is therefore only the name's longest run of plain
    characters, which is cheap in any dialect. The caller compares whole names.
    """
    plain_runs = re.findall(r'[\w-]+', match['name'], flags=re.ASCII)
    yield from cloud.details(kind, name=max(plain_runs, key=len, default=None))
    _check_cells(cloud, kind)


def _check_cells(cloud: Cloud, kind: Kind) -> None:
    """Raise ``IncompleteList`` if one of Nova's cells is down.

    A filtered list silently leaves out the servers of such a cell. Nova shows
    those servers, as UNKNOWN, only from microversion 2.69 and only in a list
    that has no filter.
    """
    response = cloud.request(
        'GET',
        kind._replace(microversion='compute 2.69'),
        params={'all_tenants': 1} if cloud.is_other_project else {},
    )
    if response.status_code == 406:  # This Nova lacks the microversion.
        return
    response.raise_for_status()
    servers = response.json()['servers']
    if any(server.get('status') == 'UNKNOWN' for server in servers):
        raise IncompleteList('a cell of Nova is down, so its list has gaps')


def is_on(cloud: Cloud, server: ApiObject, networks: ApiObject | None) -> bool:
    """Return whether a server is on the networks that a request asked for.

    ``networks`` has the ``count`` of the requested networks, and the ``ids``
    of those networks or of their ports. It is None if the request left the
    choice to Nova, and every server then matches.
    """
    if networks is None:
        return True
    ports = list(cloud.list(neutron.PORT, device_id=server['id']))
    may_lack_ports = server['status'] in ('BUILD', 'ERROR')
    if len(ports) != networks['count'] and not may_lack_ports:
        return False
    return all(
        port['id'] in networks['ids'] or port['network_id'] in networks['ids']
        for port in ports
    )


def actions(cloud: Cloud, server_id: str) -> list[ApiObject]:
    """Return the actions that Nova has recorded for a server, newest first."""
    response = cloud.request('GET', _ACTIONS.under(server_id))
    if response.status_code == 404:  # The server has not been scheduled yet.
        return []
    response.raise_for_status()
    return response.json()['instanceActions']


def _search_key_pairs(
    cloud: Cloud, kind: Kind, match: ApiObject
) -> Iterator[ApiObject]:
    """Yield a user's key pair of some name, with that name as its ID."""
    key_pair = cloud.get(kind, match['name'], user_id=match['user_id'])
    if key_pair:
        yield {**key_pair, 'id': key_pair['name']}


def _search_server_groups(
    cloud: Cloud, kind: Kind, match: ApiObject
) -> Iterator[ApiObject]:
    """Return all server groups, for the caller to compare with ``match``."""
    if cloud.is_other_project:
        return cloud.list(kind, all_projects=1)
    return cloud.list(kind)


SERVER = Kind(
    name='server',
    service='compute',
    path='/servers',
    key='server',
    marker='description',
    compared=('user_id', 'image', 'flavor'),
    search=_search_servers,
    microversion='compute 2.19',
)
_ACTIONS = Kind(
    name='server event',
    service='compute',
    path='/servers/{}/os-instance-actions',
    key='action',
)
INTERFACE = Kind(
    name='interface',
    service='compute',
    path='/servers/{}/os-interface',
    key='interfaceAttachment',
)
# The ID of an attachment is the ID of its volume.
ATTACHMENT = Kind(
    name='volume attachment',
    service='compute',
    path='/servers/{}/os-volume_attachments',
    key='volumeAttachment',
)
KEY_PAIR = Kind(
    name='key pair',
    service='compute',
    path='/os-keypairs',
    key='keypair',
    cli='keypair',
    natural_key=('name', 'user_id'),
    search=_search_key_pairs,
    microversion='compute 2.10',
)
# A server group cannot be updated, so a marker could not be removed from it.
SERVER_GROUP = Kind(
    name='server group',
    service='compute',
    path='/os-server-groups',
    key='server_group',
    natural_key=('name', 'user_id'),
    compared=('user_id', 'policy'),
    search=_search_server_groups,
    microversion='compute 2.13',
)
