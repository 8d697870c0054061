"""Finds a ``Kind`` by URL or name, and builds the command that removes one."""

from __future__ import annotations

import re

from heat_fixes.kinds import cinder, glance, neutron, nova, octavia
from heat_fixes.kinds.kind import UUID, Kind, ids_in
from heat_fixes.text import shell_line

# The services whose objects a follow-up can look at. Any caller can read these
# services' objects without a microversion.
FOLLOWED_SERVICES = (
    'block-storage',
    'compute',
    'dns',
    'image',
    'load-balancer',
    'network',
)

# Every Kind that these modules define, in the order of definition. If two
# kinds share a collection, as VOLUME and RESTORED_VOLUME do, the first wins.
_KINDS = [
    value
    for module in (cinder, glance, neutron, nova, octavia)
    for value in vars(module).values()
    if isinstance(value, Kind)
]


def known_kind(service: str, collection: str) -> Kind | None:
    """Return the kind whose collection has this URL or path, or None.

    If the collection is under a parent object, as a pool's members are, the
    path of the returned kind has the parent's ID filled in.
    """
    for kind in _KINDS:
        if kind.service != service or not kind.path:
            continue
        pattern = kind.path.removeprefix('/v2.0').replace('{}', f'({UUID})')
        if match := re.search(f'{pattern}$', collection):
            parent_id = ''.join(match.groups())
            return kind.under(parent_id)
    return None


def find(service: str, path: str) -> Kind:
    """Return the kind whose collection has this path, known or not.

    For a collection that this package does not define, the result is a generic
    kind. A generic kind is named after the path, and its ``key`` is empty.
    """
    name = path.rpartition('/')[2].removesuffix('s')
    return known_kind(service, path) or Kind(name, service, path, key='')


def for_entry(name: str, parent_id: str) -> Kind | None:
    """Return the kind that a journal entry names, or None if it is unknown."""
    for kind in _KINDS:
        if kind.name == name:
            return kind.under(parent_id)
    return None


def can_follow(kind: Kind, object_id: str) -> bool:
    """Return whether a follow-up can safely find an object again by its ID.

    The ID must always lead to the same object or to none. Otherwise the
    follow-up could delete a later object that has been given the same ID.
    """
    return (
        bool(re.fullmatch(UUID, object_id))
        and kind.service in FOLLOWED_SERVICES
        # A key pair's ID is its name, which may look like a UUID.
        and kind.key != nova.KEY_PAIR.key
        # The object has no URL while its parent's ID is unknown.
        and '{}' not in kind.path
    )


def removal_command(
    kind: Kind, object_id: str, user_id: str | None = None
) -> str:
    """Return the ``openstack`` command with which a user removes an object.

    If ``object_id`` is empty, the command lists the objects of the kind
    instead. For a generic kind no command is known, and the result is empty.
    ``user_id`` is the owner of a key pair.
    """
    is_generic = bool(kind.path) and not kind.key
    if is_generic:
        return ''
    parent_ids = list(ids_in(kind.path))
    if not object_id:
        return shell_line(*kind.words, 'list', *parent_ids)
    if kind.key == nova.ATTACHMENT.key:
        server = parent_ids or ['SERVER']
        return shell_line('server', 'remove', 'volume', *server, object_id)
    if kind.key == nova.KEY_PAIR.key:
        # The ID is a name, which may start with a dash.
        owner = ['--user', user_id] if user_id else []
        return shell_line('keypair', 'delete', *owner, '--', object_id)
    if kind.name == neutron.ROUTER_INTERFACE.name:
        router_id, *_, target_id = object_id.replace('=', ':').split(':')
        target = 'port' if 'port_id' in object_id else 'subnet'
        return shell_line('router', 'remove', target, router_id, target_id)
    if not parent_ids and '{}' in kind.path:
        parent_ids = ['PARENT']
    return shell_line(*kind.words, 'delete', *parent_ids, object_id)
