"""An HTTP request as a value, which says whether it is safe to repeat."""

from __future__ import annotations

import re
from typing import NamedTuple

from heat_fixes.clients.http import services
from heat_fixes.text import sanitize

_NOT_JSON_PATH = re.compile(r'/images/[^/]+/(file|stage)$')

_NOT_IDEMPOTENT = re.compile(
    r'DELETE .*/os-volume_attachments/[^/]+$'
    r'|PUT .*/((add|remove|insert|onboard)_\w+|failover)$'
    r'|PUT .*/stacks/'  # each starts an update, and moves the rollback target
    # These three only ask, or set a value.
    r'|POST (?!.*/(auth/tokens|validate|(server|volume)s/[^/]+/metadata)$)'
    r'|PATCH '
)

_VERSION_DOCUMENT = re.compile(
    r'GET (.*/v\d+(\.\d+)?(/schemas/image)?|/[\w-]*|)/?$'
)

_VERSION_ROOT = re.compile(r'\w+://[^/]*(.*?/v\d+(\.\d+)?(?=/|$))?')


class Request(NamedTuple):
    service: str
    method: str
    url: str  # without its query
    accept: str = ''
    uploads: bool = False  # from a stream, which cannot be read twice
    action: str = ''  # the only key of a POST's body, such as 'resize'

    def __str__(self) -> str:
        return f'{self.method} {sanitize(self.url)}'

    @property
    def root(self) -> str:
        """The URL up to the API's version, which is about no object."""
        match = _VERSION_ROOT.match(self.url)
        return f'{match[0]}/' if match else self.url

    def _is(self, pattern: re.Pattern[str]) -> bool:
        path = re.sub(r'^\w+://[^/]*', '', self.url)
        return bool(pattern.match(f'{self.method} {path}'))

    @property
    def idempotent(self) -> bool:
        if self.action == 'os-update_readonly_flag':
            return True
        return not (self.uploads or self._is(_NOT_IDEMPOTENT))

    @property
    def asks_for_versions(self) -> bool:
        return self._is(_VERSION_DOCUMENT)

    @property
    def speaks_json(self) -> bool:
        if (
            self.method == 'HEAD'
            or services.official(self.service) == 'object-store'
            or _NOT_JSON_PATH.search(self.url)
        ):
            return False
        if self.accept in ('', '*/*'):
            return services.is_official(self.service)
        return 'json' in self.accept
