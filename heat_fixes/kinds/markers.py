"""How one request's object is told from everyone else's."""

from __future__ import annotations

import contextlib
from typing import Any, NamedTuple

import netaddr

from heat_fixes.kinds.kind import ApiObject, Cloud, Kind

METADATA_KEY = 'heat_fixes_resource'
RESTORE_PREFIX = 'heat-restore-'
_LONGEST_DESCRIPTION = 255
_RANGE = 'port_range_min', 'port_range_max'
# Neutron stores one of these for another, by the rule's ethertype.
_ICMP = '1', '58', 'icmp', 'icmpv6', 'ipv6-icmp'


class Identity(NamedTuple):
    match: ApiObject  # what the object will show
    marker: ApiObject = {}  # the part of that which the request must be given
    is_unique: bool = True  # or else someone else's object may match too


def identify(
    kind: Kind, fields: ApiObject, token: str, generated: str, user_id: str
) -> Identity:
    """``token`` and the ``generated`` name are the resource's alone."""
    name = {'name': fields['name']} if fields.get('name') else {}
    marker: ApiObject
    if kind.marker == 'metadata':  # under any name, as old engines seek it
        marker = {'metadata': {METADATA_KEY: token}}
    elif kind.marker == 'name':
        marker = {'name': RESTORE_PREFIX + token}
    elif name and name['name'] == generated:
        return Identity({**name, **_as_shown(kind, fields, user_id)})
    elif kind.marker == 'description':
        given = fields.get('description') or ''
        tail = f' heat_fixes:{token}'
        # One that is too long must still be refused.
        if len(given) <= _LONGEST_DESCRIPTION:
            given = given[: _LONGEST_DESCRIPTION - len(tail)]
        marker = {'description': (given + tail).strip()}
    else:
        known = {'user_id': user_id, **fields}
        if [str(known.get(key)) for key in _RANGE] == ['1', '65535']:
            known.update(dict.fromkeys(_RANGE))  # as Neutron stores it
        keys = *kind.natural_key, *fields.keys() & {'public_key'}
        return Identity({key: known.get(key) for key in keys}, {}, False)
    return Identity({**name, **marker}, marker)


def remove(
    cloud: Cloud,
    kind: Kind,
    object_id: str,
    given: ApiObject,
    keeps_port: bool,
) -> Any:
    """Ask for a marker's removal, and return the reply.

    ``given`` has the marked field as the template has it. For a floating IP,
    Neutron chooses anew among its port's addresses, and refuses if there are
    many, unless the request ``keeps_port``.
    """
    if kind.marker == 'metadata':
        items = kind._replace(path=f'{kind.path}/{object_id}/metadata')
        return cloud.request('DELETE', items, METADATA_KEY)
    empty = None if kind.service == 'compute' else ''
    fields = {kind.marker: given[kind.marker] or empty}
    if kind.key == 'floatingip':
        # Neutron 21 to 23 drop a QoS policy that a change leaves out.
        keys = ['qos_policy_id', *['port_id', 'fixed_ip_address'] * keeps_port]
        shown = cloud.get(kind, object_id) or {}
        fields |= {key: shown[key] for key in keys if shown.get(key)}
    return cloud.request('PUT', kind, object_id, json={kind.key: fields})


def _as_shown(kind: Kind, fields: ApiObject, user_id: str) -> ApiObject:
    """The compared fields of a request, as its object will show them."""
    known = {'user_id': user_id, **fields}
    for key in ('flavor', 'image'):  # which Nova takes as flavorRef
        if f'{key}Ref' in fields:
            known[key] = {'id': fields[f'{key}Ref']}
    return {key: known[key] for key in kind.compared if known.get(key)}


def agrees(shown: ApiObject, match: ApiObject) -> bool:
    """Whether an object matches, in those of the fields that it shows."""
    shows = {k: v for k, v in match.items() if _field(shown, k) is not None}
    return matches(shown, shows)


def matches(shown: ApiObject, match: ApiObject) -> bool:
    return all(
        matches(shown.get(key) or {}, wanted)
        if isinstance(wanted, dict)
        else _canonical(key, _field(shown, key)) == _canonical(key, wanted)
        for key, wanted in match.items()
    )


def _field(shown: ApiObject, key: str) -> Any:
    """Octavia takes a ``pool_id``, and shows ``pools``."""
    listed = key.endswith('_id') and shown.get(f'{key[:-3]}s')
    return listed[0]['id'] if listed else shown.get(key)


def _canonical(key: str, value: Any) -> str:
    text = '' if value is None else str(value).strip()
    if key == 'protocol':
        return 'icmp' if text.lower() in _ICMP else text.lower()
    if text and key in ('address', 'cidr', 'remote_ip_prefix'):
        with contextlib.suppress(netaddr.AddrFormatError):
            return str(netaddr.IPNetwork(text).cidr)
    return text
