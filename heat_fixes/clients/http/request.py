"""An HTTP request as a value, which says whether it is safe to repeat."""

from __future__ import annotations

import re
from typing import NamedTuple

from heat_fixes.clients.http import services
from heat_fixes.text import sanitize

# The two patterns below are matched against "METHOD /path".

# The requests that may have another effect if they are sent a second time.
_NOT_IDEMPOTENT = re.compile(
    # A volume's detach.
    r'DELETE .*/os-volume_attachments/[^/]+$'
    # Actions that Neutron and Octavia take as a PUT.
    r'|PUT .*/((add|remove|insert|onboard)_\w+|failover)$'
    # Each starts a stack update, and changes what a rollback would restore.
    r'|PUT .*/stacks/'
    # Every POST, except to log in, to validate, or to set metadata.
    r'|POST (?!.*/(auth/tokens|validate|(server|volume)s/[^/]+/metadata)$)'
    r'|PATCH '
)

# A GET of a path that ends in a version, of Glance's image schema, or of a
# path that has at most one segment.
_VERSION_DOCUMENT = re.compile(
    r'GET (.*/v\d+(\.\d+)?(/schemas/image)?|/[\w-]*|)/?$'
)

# A URL up to its first version, such as "/v2.1", or else up to its path.
_VERSION_ROOT = re.compile(r'\w+://[^/]*(.*?/v\d+(\.\d+)?(?=/|$))?')

# The URLs at which Glance takes or gives an image's data.
_IMAGE_DATA_URL = re.compile(r'/images/[^/]+/(file|stage)$')


class Request(NamedTuple):
    """What the HTTP policy needs to know about a request."""

    service: str  # the service type, or '' if it is not known
    method: str
    url: str  # absolute, and without its query
    accept: str = ''  # the Accept header
    uploads: bool = False  # whether the body is a stream, readable only once
    action: str = ''  # the key of a POST's body with one key, such as 'resize'

    def __str__(self) -> str:
        return f'{self.method} {sanitize(self.url)}'

    @property
    def root(self) -> str:
        """The URL of the API's root, such as ``https://nova/v2.1/``."""
        match = _VERSION_ROOT.match(self.url)
        return f'{match[0]}/' if match else self.url

    def matches(self, pattern: re.Pattern[str]) -> bool:
        """Return whether a pattern matches the start of "METHOD /path"."""
        path = re.sub(r'^\w+://[^/]*', '', self.url)
        return bool(pattern.match(f'{self.method} {path}'))

    @property
    def idempotent(self) -> bool:
        """Whether the request is safe to repeat after a lost reply."""
        if self.action == 'os-update_readonly_flag':  # only sets a value
            return True
        return not (self.uploads or self.matches(_NOT_IDEMPOTENT))

    @property
    def asks_for_versions(self) -> bool:
        """Whether the request may be for a version document or a schema."""
        return self.matches(_VERSION_DOCUMENT)

    @property
    def speaks_json(self) -> bool:
        """Whether the reply's body, if it has one, is expected to be JSON."""
        if (
            self.method == 'HEAD'
            or services.official(self.service) == 'object-store'
            or _IMAGE_DATA_URL.search(self.url)
        ):
            return False
        if self.accept in ('', '*/*'):
            return services.is_official(self.service)
        return 'json' in self.accept
