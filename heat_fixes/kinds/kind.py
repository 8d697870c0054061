"""Describes a kind of cloud object, and calls the service that has it."""

from __future__ import annotations

import datetime
import email.utils
import functools
import re
import time
import urllib.parse
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from heat_fixes.kinds.blockers import Blocker

if TYPE_CHECKING:
    import requests
    from keystoneauth1.session import Session

# An object's JSON, as its service shows it.
ApiObject = dict[str, Any]

# A regular expression for a UUID, as the services spell one.
UUID = '[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}'

# The fields in which the services show an object's state.
_STATE_FIELDS = 'status', 'provisioning_status', 'OS-EXT-STS:task_state'
# The states of an object whose delete a service has accepted.
_DELETING_STATES = 'deleting', 'PENDING_DELETE', 'DELETED', 'SOFT_DELETED'
# A clock offset of up to this many seconds counts as none, because the Date
# header shows only whole seconds.
_NEGLIGIBLE_OFFSET_SECONDS = 3


class IncompleteList(Exception):
    """A service has answered a search with only some of its objects."""


def is_deleting(found: ApiObject) -> bool:
    """Return whether a service has accepted the delete of an object."""
    return any(found.get(key) in _DELETING_STATES for key in _STATE_FIELDS)


def is_deleted(found: ApiObject) -> bool:
    """Return whether a service shows an object as deleted.

    Nova and Octavia go on showing a deleted object for a while.
    """
    return any(found.get(key) == 'DELETED' for key in _STATE_FIELDS)


def unwrap(body: ApiObject) -> ApiObject:
    """Return the object that the body of a reply holds.

    Most services wrap the object in one key, as in ``{"port": {...}}``. Glance
    and Designate do not.
    """
    return body if 'id' in body else next(iter(body.values()))


def ids_in(value: object) -> set[str]:
    """Return every UUID in a value, however deeply the value is nested."""
    return set(re.findall(UUID, str(value)))


def to_epoch(timestamp: str) -> float:
    """Convert a service's ISO 8601 time, in UTC, to seconds since the epoch.

    Any fraction of a second is dropped.
    """
    whole_seconds = timestamp[: len('YYYY-MM-DDThh:mm:ss')]
    moment = datetime.datetime.fromisoformat(whole_seconds)
    return moment.replace(tzinfo=datetime.timezone.utc).timestamp()


def clock_offset(response: requests.Response) -> float:
    """Return by how many seconds a service's clock is ahead of this host's.

    The offset is taken from the reply's Date header, and is 0 without one.
    """
    date = email.utils.parsedate_tz(response.headers.get('Date'))
    if not date:
        return 0
    offset = email.utils.mktime_tz(date) - time.time()
    return offset if abs(offset) > _NEGLIGIBLE_OFFSET_SECONDS else 0


class Kind(NamedTuple):
    """A type of object in a service's API, such as a port or a volume."""

    # The name in messages. Journals store this name, so it may not change.
    name: str
    # The service's type in Keystone's catalog.
    service: str
    # The path of the collection, with {} for the ID of a parent object. A
    # router interface has no collection, so its path is empty.
    path: str
    # The key that wraps one object in a JSON body. Empty if it is not known.
    key: str

    # Takes an object's ID, and finds what prevents the object's delete.
    blockers: Callable[[Cloud, str], Iterable[Blocker]] | None = None
    # The arguments of an ``openstack`` command that shows those blockers, with
    # {} for the object's ID.
    show_command: str = ''
    # The kind's name in ``openstack`` commands, if that differs from ``name``.
    cli: str = ''

    # The next four fields say how to find the object of a create whose reply
    # was lost. The ``markers`` module explains the terms.

    # The field that can carry a marker: 'description', 'metadata' or 'name'.
    # The service must allow the field to be changed, or the marker would stay.
    # Only a type with a journal adds markers. Without a journal, the object of
    # a Neutron kind that has this field is never taken after a lost reply.
    marker: str = ''
    # The fields that identify an object of a kind that has no marker.
    natural_key: tuple[str, ...] = ()
    # The fields in which an object must agree with the request, if the object
    # was found by the name that Heat generated.
    compared: tuple[str, ...] = ()
    # Takes the fields that an object must have, and lists candidates. It may
    # list more than match. None if a filtered GET of the collection will do.
    search: Callable[[Cloud, Kind, ApiObject], Iterable[ApiObject]] | None = (
        None
    )

    # The method and path of the create request, unless that request is a POST
    # to the collection.
    made_by: str = ''
    # The OpenStack-API-Version header to send, such as 'compute 2.19'.
    microversion: str = ''

    @property
    def words(self) -> list[str]:
        """Return the words that name the kind in an ``openstack`` command."""
        return (self.cli or self.name.lower()).split()

    def under(self, parent_id: str) -> Kind:
        """Return a copy of the kind whose path has a parent's ID filled in."""
        return self._replace(path=self.path.replace('{}', _quote(parent_id)))


class Cloud(NamedTuple):
    """Calls the services' APIs with the rights of one keystoneauth session."""

    session: Session
    # Takes a service type, and returns the ``interface`` and ``region_name``
    # of the endpoint to use.
    endpoint_options: Callable[[str], dict[str, Any]]
    # Whether the objects belong to another project than the session's, as when
    # an administrator acts on a tenant's stack.
    is_other_project: bool = False

    def get(
        self, kind: Kind, object_id: str, **query: object
    ) -> ApiObject | None:
        """Return one object, or None if the service answers 404.

        Any other error status raises ``requests.HTTPError``.
        """
        response = self.request('GET', kind, object_id, params=query)
        if response.status_code == 404:
            return None
        response.raise_for_status()
        return unwrap(response.json())

    def delete(
        self, kind: Kind, found: ApiObject, **query: object
    ) -> requests.Response:
        """Send the request that deletes an object, and return the reply.

        ``found`` is the object as it was last read. A soft-deleted server
        keeps its ports and volumes, so it gets a ``forceDelete`` instead of a
        DELETE. Heat's own delete of a server sends that request too.
        """
        if found.get('status') != 'SOFT_DELETED':
            return self.request('DELETE', kind, found['id'], params=query)
        actions = kind._replace(path=f'{kind.path}/{found["id"]}/action')
        return self.request('POST', actions, json={'forceDelete': None})

    def list(self, kind: Kind, /, **filters: object) -> Iterator[ApiObject]:
        """Yield the objects that match some filters, from every page.

        An error status raises ``requests.HTTPError``.
        """
        while True:
            response = self.request('GET', kind, params=filters)
            response.raise_for_status()
            body = response.json()
            (plural,) = (key for key in body if not key.endswith('_links'))
            page = body[plural]
            yield from page
            links = body.get(f'{plural}_links') or ()
            if not page or not any(link['rel'] == 'next' for link in links):
                return
            # The link is not followed, since it may name a host behind the
            # gateway. This "marker" is the API's own, for pagination.
            filters['marker'] = page[-1]['id']

    def details(self, kind: Kind, /, **filters: object) -> Iterator[ApiObject]:
        """Yield Nova's or Cinder's matching objects, with all their fields.

        By default these two services list only a few fields, and only the
        objects of the session's own project.
        """
        if self.is_other_project:
            filters['all_tenants'] = 1
        return self.list(kind._replace(path=f'{kind.path}/detail'), **filters)

    def endpoint(self, service: str) -> str:
        """Return the URL of a service's endpoint, without a final slash."""
        url = self.session.get_endpoint(**self._endpoint_filter(service))
        return cast(str, url).rstrip('/')

    def request(
        self, method: str, kind: Kind, object_id: str = '', **options: Any
    ) -> requests.Response:
        """Send a request to a kind's collection, or to one object in it.

        The reply is returned whatever its status. ``options`` are passed on to
        keystoneauth's ``Session.request``.
        """
        endpoint_filter = self._endpoint_filter(kind.service)
        endpoint = self.endpoint(kind.service)
        if kind.path.startswith(('/v2/', '/v2.0/')):
            # The catalog's URL may already end with the API's version.
            endpoint = endpoint.removesuffix('/v2.0').removesuffix('/v2')
        url = endpoint + kind.path
        if object_id:
            url += f'/{_quote(object_id)}'
        headers = {'Accept': 'application/json'}
        if kind.microversion:
            headers['OpenStack-API-Version'] = kind.microversion
        return self.session.request(
            url,
            method,
            headers=headers,
            endpoint_filter=endpoint_filter,
            raise_exc=False,
            **options,
        )

    def _endpoint_filter(self, service: str) -> dict[str, Any]:
        return {'service_type': service, **self.endpoint_options(service)}


class CommandCloud(Cloud):
    """A ``Cloud`` for a command's reads, without the plugin's HTTP policy."""

    @functools.cached_property
    def _cached_get(self) -> Callable[..., ApiObject | None]:
        return functools.cache(super().get)

    def get(
        self, kind: Kind, object_id: str, **query: object
    ) -> ApiObject | None:
        """Return one object as ``Cloud`` does, but read it only once."""
        return self._cached_get(kind, object_id, **query)

    def request(
        self, method: str, kind: Kind, object_id: str = '', **options: Any
    ) -> requests.Response:
        """Send a request up to three times, and believe only a JSON 404."""
        response = super().request(
            method,
            kind,
            object_id,
            connect_retries=2,
            status_code_retries=2,
            retriable_status_codes=[502, 503, 504],
            **options,
        )
        if response.status_code == 404:
            response.json()  # raises for a gateway's page
        return response


def _quote(object_id: str) -> str:
    """Escape an ID for use as one segment of a URL's path."""
    return urllib.parse.quote(object_id, safe='')
