"""What a row holds, and how its objects are read."""

from __future__ import annotations

import urllib.parse
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from heat_fixes.diagnosis import Blocker

__all__ = ['Cloud', 'Kind', 'Shown']

Shown = dict[str, Any]  # an object as its service shows it


class Kind(NamedTuple):
    name: str
    service: str  # its type in the catalog
    path: str  # of the collection
    key: str  # around one object in a body
    blockers: Callable[[Cloud, str], Iterable[Blocker]] | None = None
    see: str = ''  # the words of a command that shows them, with {} for the ID


class Cloud:
    """Reads with the rights of a keystoneauth session.

    ``where`` gives the interface and region for a service type.
    """

    def __init__(
        self, session: Any, where: Callable[[str], dict[str, Any]]
    ) -> None:
        self._session = session
        self._where = where

    def get(self, kind: Kind, object_id: str) -> Shown | None:
        reply = self._read(kind, f'/{urllib.parse.quote(object_id, "")}')
        return None if reply is None else reply[kind.key]

    def list(self, kind: Kind, **filters: Any) -> Iterator[Shown]:
        while body := self._read(kind, '', filters):
            (plural,) = (key for key in body if not key.endswith('_links'))
            yield from body[plural]
            links = body.get(f'{plural}_links') or ()
            if not (body[plural] and any(x['rel'] == 'next' for x in links)):
                return
            # Not the link itself, which may name a host behind the gateway.
            filters['marker'] = body[plural][-1]['id']

    def _read(self, kind: Kind, tail: str, query: Any = None) -> Any:
        wanted = {'service_type': kind.service, **self._where(kind.service)}
        endpoint = self._session.get_endpoint(**wanted).rstrip('/')
        if kind.path.startswith('/v2.0/'):  # which a catalog may have too
            endpoint = endpoint.removesuffix('/v2.0').removesuffix('/v2')
        reply = self._session.get(
            endpoint + kind.path + tail,
            params=query,
            headers={'Accept': 'application/json'},
            endpoint_filter=wanted,
            raise_exc=False,
        )
        if reply.status_code == 404 and tail:
            return None
        reply.raise_for_status()
        return reply.json()
