"""Finds the row for a kind of object by where its service has it."""

from __future__ import annotations

import re

from heat_fixes.kinds import cinder, glance, neutron, nova, octavia
from heat_fixes.kinds.kind import UUID, Kind, ids_in
from heat_fixes.text import shell_line

# The services whose objects any caller can read without a microversion.
FOLLOWED_SERVICES = (
    'block-storage',
    'compute',
    'dns',
    'image',
    'load-balancer',
    'network',
)

_KINDS = [
    each
    for module in (cinder, glance, neutron, nova, octavia)
    for each in vars(module).values()
    if isinstance(each, Kind)
]


def at(service: str, collection: str) -> Kind | None:
    """The kind whose collection has this URL or path, if it has a row."""
    for kind in _KINDS:
        path = kind.path.removeprefix('/v2.0').replace('{}', f'({UUID})')
        found = kind.path and re.search(f'{path}$', collection)
        if kind.service == service and found:
            return kind.under(''.join(found.groups()))
    return None


def find(service: str, path: str) -> Kind:
    """As ``at``, but a kind that has no row gets one that has no key."""
    name = path.rpartition('/')[2].removesuffix('s')
    return at(service, path) or Kind(name, service, path, '')


def for_entry(name: str, parent_id: str) -> Kind | None:
    """The kind that a journal's entry names."""
    named = (each for each in _KINDS if each.name == name)
    return next((each.under(parent_id) for each in named), None)


def can_follow(kind: Kind, object_id: str) -> bool:
    """Whether an ID will always lead to the same object, or to none."""
    return (
        bool(re.fullmatch(UUID, object_id))
        and kind.service in FOLLOWED_SERVICES
        and kind.key != nova.KEY_PAIR.key  # whose ID is any name
        and '{}' not in kind.path
    )


def removal(kind: Kind, object_id: str, user_id: str | None = None) -> str:
    """The command that removes an object, or lists those that it may be.

    ``user_id`` is the owner of a key pair.
    """
    if kind.path and not kind.key:  # the words of its command are not known
        return ''
    parents = [*ids_in(kind.path)]
    if not object_id:
        return shell_line(*kind.words, 'list', *parents)
    if kind.key == nova.ATTACHMENT.key:
        server = parents or ['SERVER']
        return shell_line('server', 'remove', 'volume', *server, object_id)
    if kind.key == nova.KEY_PAIR.key:  # whose ID is a name
        whose = ['--user', user_id] if user_id else []
        return shell_line('keypair', 'delete', *whose, '--', object_id)
    if kind.name == neutron.ROUTER_INTERFACE.name:
        router, *_, end = object_id.replace('=', ':').split(':')
        word = 'port' if 'port_id' in object_id else 'subnet'
        return shell_line('router', 'remove', word, router, end)
    parents = parents or ['PARENT'] * ('{}' in kind.path)
    return shell_line(*kind.words, 'delete', *parents, object_id)
