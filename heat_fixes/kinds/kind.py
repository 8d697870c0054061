"""What a row holds, and how its objects are reached."""

from __future__ import annotations

import datetime
import email.utils
import re
import time
import urllib.parse
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from heat_fixes.kinds.blockers import Blocker

ApiObject = dict[str, Any]  # an object as its service shows it

UUID = '[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}'
_GOING = 'deleting', 'PENDING_DELETE', 'DELETED', 'SOFT_DELETED'
_STATES = 'status', 'provisioning_status', 'OS-EXT-STS:task_state'


class IncompleteList(Exception):
    """A service has answered a search without some of its objects."""


def is_deleting(shown: ApiObject) -> bool:
    return any(shown.get(key) in _GOING for key in _STATES)


def is_deleted(shown: ApiObject) -> bool:
    """Nova and Octavia go on showing a deleted object for a while."""
    return any(shown.get(key) == 'DELETED' for key in _STATES)


def unwrap(body: ApiObject) -> ApiObject:
    """The object in a reply. Glance and Designate put no key around it."""
    return body if 'id' in body else next(iter(body.values()))


def ids_in(value: object) -> set[str]:
    """Every UUID that a value holds, at any depth."""
    return set(re.findall(UUID, str(value)))


def to_epoch(timestamp: str) -> float:
    """A service's time, which is in UTC, in seconds since the epoch."""
    moment = datetime.datetime.fromisoformat(timestamp[:19])
    return moment.replace(tzinfo=datetime.timezone.utc).timestamp()


def clock_offset(reply: Any) -> float:
    """By how many seconds a service's clock is ahead of ours."""
    date = email.utils.parsedate_tz(reply.headers.get('Date'))
    offset = email.utils.mktime_tz(date) - time.time() if date else 0
    return offset if abs(offset) > 3 else 0  # it shows only whole seconds


class Kind(NamedTuple):
    name: str  # stored in journals, so it may not change
    service: str  # its type in the catalog
    path: str  # of the collection, with {} for a parent's ID
    key: str  # around one object in a body; empty if it is not known
    blockers: Callable[[Cloud, str], Iterable[Blocker]] | None = None
    see: str = ''  # the words of a command that shows them, with {} for the ID
    cli: str = ''  # its words in an openstack command, if not its name
    # What tells one request's object from all others, short of a name that
    # Heat has generated: a field to put a marker in, or else these fields.
    marker: str = ''
    natural_key: tuple[str, ...] = ()
    # The fields of a request that an object with a generated name must show.
    compared: tuple[str, ...] = ()
    # Given those fields; it may find more than they match.
    search: Callable[[Cloud, Kind, ApiObject], Iterable[ApiObject]] | None = (
        None
    )
    made_by: str = ''  # the method and path, if not a POST to the collection
    microversion: str = ''

    @property
    def words(self) -> list[str]:
        return (self.cli or self.name.lower()).split()

    def under(self, parent_id: str) -> Kind:
        return self._replace(path=self.path.replace('{}', _quote(parent_id)))


class Cloud(NamedTuple):
    """Calls with the rights of a keystoneauth session.

    ``where`` gives the interface and region for a service type. ``foreign``
    says that the objects are another project's than the session's.
    """

    session: Any
    where: Callable[[str], dict[str, Any]]
    foreign: bool = False

    def get(
        self, kind: Kind, object_id: str, **query: Any
    ) -> ApiObject | None:
        reply = self.request('GET', kind, object_id, params=query)
        if reply.status_code == 404:
            return None
        reply.raise_for_status()
        return unwrap(reply.json())

    def delete(self, kind: Kind, shown: ApiObject, **query: Any) -> Any:
        """Ask for an object's delete, and return the reply.

        Where Nova deletes softly, the server keeps its ports and volumes
        until a second request. Heat sends that too.
        """
        if shown.get('status') != 'SOFT_DELETED':
            return self.request('DELETE', kind, shown['id'], params=query)
        actions = kind._replace(path=f'{kind.path}/{shown["id"]}/action')
        return self.request('POST', actions, json={'forceDelete': None})

    def list(self, kind: Kind, /, **filters: Any) -> Iterator[ApiObject]:
        while True:
            reply = self.request('GET', kind, params=filters)
            reply.raise_for_status()
            body = reply.json()
            (plural,) = (key for key in body if not key.endswith('_links'))
            yield from body[plural]
            links = body.get(f'{plural}_links') or ()
            if not (body[plural] and any(x['rel'] == 'next' for x in links)):
                return
            # Not the link itself, which may name a host behind the gateway.
            filters['marker'] = body[plural][-1]['id']

    def details(self, kind: Kind, /, **filters: Any) -> Iterator[ApiObject]:
        """Nova and Cinder list briefly, and one project, unless asked."""
        if self.foreign:
            filters['all_tenants'] = 1
        return self.list(kind._replace(path=f'{kind.path}/detail'), **filters)

    def endpoint(self, service: str) -> str:
        wanted = {'service_type': service, **self.where(service)}
        return self.session.get_endpoint(**wanted).rstrip('/')

    def request(
        self, method: str, kind: Kind, object_id: str = '', **options: Any
    ) -> Any:
        wanted = {'service_type': kind.service, **self.where(kind.service)}
        endpoint = self.endpoint(kind.service)
        if kind.path.startswith(
            ('/v2/', '/v2.0/')
        ):  # which a catalog may have too
            endpoint = endpoint.removesuffix('/v2.0').removesuffix('/v2')
        headers = {'Accept': 'application/json'}
        if kind.microversion:
            headers['OpenStack-API-Version'] = kind.microversion
        return self.session.request(
            endpoint + kind.path + (object_id and f'/{_quote(object_id)}'),
            method,
            headers=headers,
            endpoint_filter=wanted,
            raise_exc=False,
            **options,
        )


def _quote(object_id: str) -> str:
    return urllib.parse.quote(object_id, '')
