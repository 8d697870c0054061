"""Nova's objects."""

from __future__ import annotations

import re
from collections.abc import Iterator

from heat_fixes.kinds import neutron
from heat_fixes.kinds.kind import ApiObject, Cloud, IncompleteList, Kind

# For ``is_on``, if the request's networks are not known. No server with a port
# is on these.
UNKNOWN_NETWORKS = {'count': -1, 'ids': []}


def _servers(
    cloud: Cloud, kind: Kind, match: ApiObject
) -> Iterator[ApiObject]:
    # Nova reads the name as a regular expression, in its database's dialect.
    # A plain run of it is cheap in any, and the caller compares the whole.
    runs = re.findall(r'[\w-]+', match['name'], flags=re.ASCII)
    yield from cloud.details(kind, name=max(runs, key=len, default=None))
    _check_cells(cloud, kind)


def _check_cells(cloud: Cloud, kind: Kind) -> None:
    """Raise if a list may have left out the servers of a cell that is down.

    Nova shows the gap only from microversion 2.69, and only in a list that
    has no filter.
    """
    reply = cloud.request(
        'GET',
        kind._replace(microversion='compute 2.69'),
        params={'all_tenants': 1} if cloud.foreign else {},
    )
    if reply.status_code == 406:  # this Nova cannot tell
        return
    reply.raise_for_status()
    if any(x.get('status') == 'UNKNOWN' for x in reply.json()['servers']):
        raise IncompleteList('a cell of Nova is down, so its list has gaps')


def is_on(cloud: Cloud, server: ApiObject, networks: ApiObject | None) -> bool:
    """Whether a server is on the networks that a request has asked for.

    ``networks`` has their ``count``, and the ``ids`` of those networks or of
    their ports. It is None if the request has left them to Nova.
    """
    if networks is None:
        return True
    ports = list(cloud.list(neutron.PORT, device_id=server['id']))
    is_plugged = server['status'] not in ('BUILD', 'ERROR')
    return (len(ports) == networks['count'] or not is_plugged) and all(
        {port['id'], port['network_id']} & set(networks['ids'])
        for port in ports
    )


def actions(cloud: Cloud, server_id: str) -> list[ApiObject]:
    """What has been done to a server, the newest first."""
    reply = cloud.request('GET', _ACTIONS.under(server_id))
    if reply.status_code == 404:  # it has not been scheduled yet
        return []
    reply.raise_for_status()
    return reply.json()['instanceActions']


def _key_pairs(
    cloud: Cloud, kind: Kind, match: ApiObject
) -> Iterator[ApiObject]:
    if shown := cloud.get(kind, match['name'], user_id=match['user_id']):
        yield {**shown, 'id': shown['name']}


def _groups(cloud: Cloud, kind: Kind, match: ApiObject) -> Iterator[ApiObject]:
    return cloud.list(kind, **({'all_projects': 1} if cloud.foreign else {}))


SERVER = Kind(
    'server',
    'compute',
    '/servers',
    'server',
    marker='description',
    compared=('user_id', 'image', 'flavor'),
    search=_servers,
    microversion='compute 2.19',
)
_ACTIONS = Kind(
    'server event', 'compute', '/servers/{}/os-instance-actions', 'action'
)
INTERFACE = Kind(
    'interface', 'compute', '/servers/{}/os-interface', 'interfaceAttachment'
)
ATTACHMENT = Kind(
    'volume attachment',
    'compute',
    '/servers/{}/os-volume_attachments',
    'volumeAttachment',
)
KEY_PAIR = Kind(
    'key pair',
    'compute',
    '/os-keypairs',
    'keypair',
    cli='keypair',
    natural_key=('name', 'user_id'),
    search=_key_pairs,
    microversion='compute 2.10',
)
# Nothing of a group can be changed, so a marker could not be removed.
SERVER_GROUP = Kind(
    'server group',
    'compute',
    '/os-server-groups',
    'server_group',
    natural_key=('name', 'user_id'),
    compared=('user_id', 'policy'),
    search=_groups,
    microversion='compute 2.13',
)
