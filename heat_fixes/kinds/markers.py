"""Tells the object that one create request has made from all other objects.

No OpenStack service has an idempotency key. After a lost reply, the plugin
therefore finds a request's object by one of three things:

A marker
    A token that the plugin adds to the request's description, metadata or
    name, and that is removed once Heat has the object's ID.
A generated name
    The name that Heat makes up for a resource whose template gives none.
A natural key
    The fields that describe the object, such as a pool member's address and
    port. Someone else's object can have the same natural key.
"""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING, NamedTuple

import netaddr

from heat_fixes.kinds.kind import ApiObject, Cloud, Kind

if TYPE_CHECKING:
    import requests

# The key of the marker in a volume's metadata.
METADATA_KEY = 'heat_fixes_resource'
# The start of a volume's name while the volume is restored from a backup.
RESTORE_PREFIX = 'heat-restore-'

# The most characters that the services accept in a description.
_LONGEST_DESCRIPTION = 255
_PORT_RANGE_FIELDS = 'port_range_min', 'port_range_max'
# The spellings of ICMP in a security group rule. Neutron may store another
# spelling than it was given, depending on the rule's ethertype.
_ICMP_SPELLINGS = '1', '58', 'icmp', 'icmpv6', 'ipv6-icmp'


class Identity(NamedTuple):
    """The fields by which the object of a create request can be found."""

    # The fields and values that the object will show.
    match: ApiObject
    # The part of ``match`` that must be added to the request.
    marker: ApiObject = {}
    # False if someone else's object may match too.
    is_unique: bool = True


def identify(
    kind: Kind, fields: ApiObject, token: str, generated: str, user_id: str
) -> Identity:
    """Choose how the object of a create request will be recognised.

    ``fields`` is the object in the request's body, and ``user_id`` is the user
    who sends the request. ``token`` is the text for a marker, and
    ``generated`` is the name that Heat generates for the resource. No other
    resource may have the same token or generated name.
    """
    name = {'name': fields['name']} if fields.get('name') else {}
    marker: ApiObject
    if kind.marker == 'metadata':
        # A volume is marked even if it has the generated name, since engines
        # with an earlier release of the plugin search for the marker.
        marker = {'metadata': {METADATA_KEY: token}}
    elif kind.marker == 'name':
        marker = {'name': RESTORE_PREFIX + token}
    elif name and name['name'] == generated:
        return Identity({**name, **_compared_fields(kind, fields, user_id)})
    elif kind.marker == 'description':
        description = fields.get('description') or ''
        marker = {'description': _marked_description(description, token)}
    else:
        return Identity(_natural_key(kind, fields, user_id), is_unique=False)
    return Identity({**name, **marker}, marker=marker)


def _marked_description(description: str, token: str) -> str:
    """Return a description with a marker at its end.

    The description is shortened if the marker would not fit. A description
    that is too long by itself is left whole, so that the service refuses the
    request as it would without the plugin.
    """
    suffix = f' heat_fixes:{token}'
    if len(description) <= _LONGEST_DESCRIPTION:
        description = description[: _LONGEST_DESCRIPTION - len(suffix)]
    return (description + suffix).strip()


def _natural_key(kind: Kind, fields: ApiObject, user_id: str) -> ApiObject:
    """Return a request's natural key, as its object will show the key."""
    values = {'user_id': user_id, **fields}
    port_range = [str(values.get(key)) for key in _PORT_RANGE_FIELDS]
    if port_range == ['1', '65535']:
        # Neutron stores a rule for all ports without a range.
        values.update(dict.fromkeys(_PORT_RANGE_FIELDS))
    keys = list(kind.natural_key)
    if 'public_key' in fields:  # The request imports a key pair.
        keys.append('public_key')
    return {key: values.get(key) for key in keys}


def _compared_fields(kind: Kind, fields: ApiObject, user_id: str) -> ApiObject:
    """Return a request's ``kind.compared``, as its object will show them."""
    values = {'user_id': user_id, **fields}
    # Nova takes "flavorRef": ID, and shows "flavor": {"id": ID}.
    for key in ('flavor', 'image'):
        if f'{key}Ref' in fields:
            values[key] = {'id': fields[f'{key}Ref']}
    return {key: values[key] for key in kind.compared if values.get(key)}


def remove(
    cloud: Cloud,
    kind: Kind,
    object_id: str,
    given: ApiObject,
    keeps_port: bool,
) -> requests.Response:
    """Send the request that removes an object's marker, and return the reply.

    ``given`` holds the marked field with the value that the template gave.

    ``keeps_port`` matters only for a floating IP, and makes the request repeat
    the current port and fixed address. Without those, Neutron chooses anew
    among the port's addresses, and refuses if the port has several.
    """
    if kind.marker == 'metadata':
        metadata = kind._replace(path=f'{kind.path}/{object_id}/metadata')
        return cloud.request('DELETE', metadata, METADATA_KEY)
    empty = None if kind.service == 'compute' else ''
    fields = {kind.marker: given[kind.marker] or empty}
    if kind.key == 'floatingip':
        # Neutron 21 to 23 drop a QoS policy that an update leaves out.
        repeated = ['qos_policy_id']
        if keeps_port:
            repeated += ['port_id', 'fixed_ip_address']
        floating_ip = cloud.get(kind, object_id) or {}
        for key in repeated:
            if floating_ip.get(key):
                fields[key] = floating_ip[key]
    return cloud.request('PUT', kind, object_id, json={kind.key: fields})


def agrees(found: ApiObject, match: ApiObject) -> bool:
    """Return whether an object matches, ignoring fields that it lacks."""
    comparable = {
        key: wanted
        for key, wanted in match.items()
        if _field(found, key) is not None
    }
    return matches(found, comparable)


def matches(found: ApiObject, match: ApiObject) -> bool:
    """Return whether an object has every value in ``match``.

    A nested dictionary, such as the metadata, may have further keys. Two
    spellings of the same protocol or address count as equal.
    """
    for key, wanted in match.items():
        if isinstance(wanted, dict):
            if not matches(found.get(key) or {}, wanted):
                return False
        elif _canonical(key, _field(found, key)) != _canonical(key, wanted):
            return False
    return True


def _field(found: ApiObject, key: str) -> object:
    """Return an object's value for a field of its create request.

    Octavia takes a parent as ``"pool_id": ID``, and shows the parent as
    ``"pools": [{"id": ID}]``.
    """
    if key.endswith('_id'):
        parents = found.get(key.removesuffix('_id') + 's')
        if parents:
            return parents[0]['id']
    return found.get(key)


def _canonical(key: str, value: object) -> str:
    """Return a field's value in the one spelling that is used to compare."""
    text = '' if value is None else str(value).strip()
    if key == 'protocol':
        return 'icmp' if text.lower() in _ICMP_SPELLINGS else text.lower()
    if text and key in ('address', 'cidr', 'remote_ip_prefix'):
        with contextlib.suppress(netaddr.AddrFormatError):
            return str(netaddr.IPNetwork(text).cidr)
    return text
