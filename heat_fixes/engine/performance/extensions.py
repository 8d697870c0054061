"""Guard: looks for cinderclient's extensions once.

Heat 18 to 27 scan the whole Python path for them with each new client, and
build a client for each resource.
"""

from typing import Any

from cinderclient import client

from heat_fixes.engine import patch

_found: dict[str, Any] = {}  # by API version


@patch.around(client, 'discover_extensions')
def _discover(proceed: patch.Proceed, version: str) -> Any:
    if version not in _found:
        _found[version] = proceed()
    return _found[version]
